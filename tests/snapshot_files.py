"""Snapshots and catalogues laid out as Gadget, Subfind, SWIFT and SOAP write them."""

import h5py
import numpy as np

H = 0.681
SWIFT_UNITS = {"Unit length in cgs (U_L)": [3.08567758e24], "Unit mass in cgs (U_M)": [1.98841e43]}
GADGET_UNITS = {"UnitLength_in_cm": 3.085678e21, "UnitMass_in_g": 1.989e43}


def write(path, groups, datasets, **storage):
    with h5py.File(path, "w") as file:
        for name, attributes in groups.items():
            file.create_group(name).attrs.update(attributes)
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **storage)
    return path


def gadget(folder, positions, box_size, z=0.0, pieces=3, units=GADGET_UNITS, **storage):
    """Dark matter in kpc/h, with its mass in the header."""
    header = {"BoxSize": 1000 * box_size, "Redshift": z, "NumFilesPerSnapshot": pieces}
    header |= {"MassTable": [0, 2.5, 0, 0, 0, 0], "NumPart_Total": [0, len(positions), 0, 0, 0, 0]}
    for i, part in enumerate(np.array_split(1000 * positions, pieces)):
        groups = {"Header": header, "Parameters": units | {"Omega0": 0.306, "HubbleParam": H}}
        write(folder / f"snap_004.{i}.hdf5", groups, {"PartType1/Coordinates": part}, **storage)
    return folder / "snap_004.0.hdf5"


def swift(folder, positions, masses, box_size):
    """Gas, black holes and neutrinos in Mpc, behind a virtual file."""
    count = len(positions)
    header = {"BoxSize": [box_size / H] * 3, "Redshift": [0.0], "NumFilesPerSnapshot": [1]}
    header |= {"Virtual": [1], "NumPart_Total": [count - 10, 0, 0, 0, 0, 10, 5]}
    arrays = {"PartType0/Masses": masses[10:], "PartType5/DynamicalMasses": masses[:10]}
    arrays |= {"PartType5/Coordinates": positions[:10] / H, "PartType6/Masses": np.full(5, 1e3)}
    arrays["PartType6/Coordinates"] = np.ones((5, 3))
    groups = {"Header": header, "Units": SWIFT_UNITS, "Cosmology": {"h": [H]}}
    write(folder / "swift.0.hdf5", {}, {"gas": positions[10:] / H})
    with h5py.File(write(folder / "swift.hdf5", groups, arrays), "a") as file:
        layout = h5py.VirtualLayout((count - 10, 3), float)
        layout[:] = h5py.VirtualSource("swift.0.hdf5", "gas", (count - 10, 3))
        file.create_virtual_dataset("PartType0/Coordinates", layout)
    return folder / "swift.hdf5"


def subfind(folder, haloes):
    header = {"NumFiles": 2, "Ngroups_Total": len(haloes.masses)}
    for i, rows in enumerate(np.array_split(np.arange(len(haloes.masses)), 2)):
        arrays = {"Group/GroupPos": 1000 * haloes.positions[rows]}
        arrays["Group/Group_M_Crit200"] = haloes.masses[rows] / 1e10
        write(folder / f"fof_004.{i}.hdf5", {"Header": header, "Parameters": GADGET_UNITS}, arrays)
    return folder / "fof_004.0.hdf5"


def eagle(folder, haloes):
    """Subfind in four pieces, of which the third is empty. Lengths are in Mpc/h."""
    header = {"NumFilesPerSnapshot": 4, "TotNgroups": len(haloes.masses), "HubbleParam": H}
    groups = {"Header": header, "Units": GADGET_UNITS | {"UnitLength_in_cm": 3.085678e24}}
    for i, rows in enumerate(np.split(np.arange(len(haloes.masses)), [2, 5, 5])):
        arrays = {"FOF/GroupCentreOfPotential": haloes.positions[rows]}
        arrays["FOF/Group_M_Crit200"] = haloes.masses[rows] / 1e10
        write(folder / f"eagle_subfind_tab_028.{i}.hdf5", groups, arrays if len(rows) else {})
    return folder / "eagle_subfind_tab_028.0.hdf5"


def subsampled_swift(folder, positions, box_size, shares):
    """Gas with 16% of the mass and dark matter, each written with its share of ``positions``."""
    counts = [round(share * len(positions)) for share in shares]
    header = {"BoxSize": [box_size / H] * 3, "NumPart_Total": [*counts, 0, 0, 0, 0, 0]}
    header["OutputType"] = np.bytes_("SubSampled")
    header["SubSampleFractions"] = np.float32([*shares, 1, 1, 1, 1, 1])
    arrays = {}
    for kind, (count, mass) in enumerate(zip(counts, (0.16, 0.84), strict=True)):
        arrays[f"PartType{kind}/Coordinates"] = positions[:count] / H
        arrays[f"PartType{kind}/Masses"] = np.full(count, mass)
    groups = {"Header": header, "Units": SWIFT_UNITS, "Cosmology": {"h": [H]}}
    return write(folder / "subsampled.hdf5", groups, arrays)


def soap(folder, haloes):
    """With one satellite, whose M200c is zero."""
    arrays = {"InputHalos/HaloCentre": np.vstack([haloes.positions / H, [1, 2, 3]])}
    arrays["SO/200_crit/TotalMass"] = np.append(haloes.masses / H / 1e10, 0)
    return write(folder / "soap.hdf5", {"Units": SWIFT_UNITS, "Cosmology": {"h": [H]}}, arrays)
