# A survey for `bcm predict` and `bcm mock`. What is left out is as in survey.yaml.
sources: {file: tomographic_nz.txt}
galaxies_per_arcmin2: [12, 18]
xi_plus: {min: 1, max: 100, bins: 10}
xi_minus: {min: 5, max: 100, bins: 6}
map3: [4, 8, 16]
systematics: {m: [0.01, -0.01], dz: [0, 0.01], A_ia: 0.5}
