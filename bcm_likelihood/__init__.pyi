from .likelihood.lensing import Likelihood as Likelihood
from .surveys.data_files import load_data as load_data
