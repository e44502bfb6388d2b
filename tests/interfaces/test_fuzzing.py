"""Damaged files give the numbers that they hold, or are refused with an `InputError`."""

import io
import json
import re
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import yaml
from helpers import ROOT

from bcm_likelihood import load_data
from bcm_likelihood.measuring.box import campaign_from
from bcm_likelihood.runs import parameters_from
from bcm_likelihood.settings.yaml_files import read_yaml
from bcm_likelihood.surveys.survey import Survey
from emulator_core import DataSet, InputError, Row, Sources, load_response
from emulator_core._io.archive import shipped
from emulator_core.baryons.networks.samples import Samples
from emulator_core.baryons.simulations.ratios import MeasuredRatios
from emulator_core.datasets.cuts import read_cuts
from emulator_core.networks.network import Network
from measurement import Catalogue, open_particles
from measurement.sky.map_files import read_maps

ODD = [None, True, -1, 0, 0.5, 1e300, float("nan"), "", "x", [], [1], [[1, 2], [3]], {}, {"a": 1}]


def saved(write, *arrays, **named):
    write(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


def spoiled_bytes(content, rng):
    pieces = [b"", b"-", b",", b";", b"\n", b"nan", b"1e999", b"\xff", b"#", b"9" * 12, b"\0"]
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        # Headers come first, so small offsets get more of the tries.
        start = int(len(content) * rng.random() ** 3)
        piece = pieces[rng.integers(len(pieces))]
        content[start : start + rng.choice([0, len(piece), 5])] = piece
    return content[: rng.integers(len(content))] if rng.random() < 0.1 else content


def spoiled_tree(tree, rng):
    """Nested settings with one entry replaced or removed."""
    if not isinstance(tree, dict) or not tree or rng.random() < 0.1:
        return ODD[rng.integers(len(ODD))]
    key = list(tree)[rng.integers(len(tree))]
    rest = {name: value for name, value in tree.items() if name != key}
    return rest if rng.random() < 0.15 else tree | {key: spoiled_tree(tree[key], rng)}


def applied_cuts(path):
    cuts = read_cuts(path)
    rows = [Row("xi_plus", (1, 1), (2, 3)), Row("xi_minus", (1, 2), (2, 3))]
    for cut in cuts:
        cut.removes(rows, None)
    return cuts


K = np.geomspace(0.1, 10, 5)
FILES = {
    "nz.csv": (b"z_mid,a,b\n0.1,0,0\n0.4,2,0\n0.7,1,1\n1.0,0,2\n1.3,0,0\n", Sources.from_file),
    "cuts.txt": (b"# cuts\nxip 1 1 2.4 999\nxim 1 2 62 999\n", applied_cuts),
    "table.txt": (b"log_mc z k S\n13 0 1 0.9\n14 0 1 0.8\n14 1 2 0.85\n", Samples.load),
    "haloes.txt": (b"x y z m200c c\n1 2 3 1e13 5\n4 5 6 2e14 4\n", Catalogue.from_file),
    "survey.yaml": (
        shipped("euclid_dr1.yaml").read_bytes(),
        lambda x: Survey.from_settings(read_yaml(x)),
    ),
    "set.npz": (shipped("euclid_dr1.npz").read_bytes(), load_data),
    "network.npz": (shipped("cold_sigma8.npz").read_bytes(), Network.load),
    "ratios.npz": (saved(np.savez, z=[0], k=K, S=[K]), MeasuredRatios.load),
    "box.npy": (saved(np.save, np.ones((9, 3))), lambda x: open_particles(x, box_size=2).census),
    "map.npy": (saved(np.save, np.ones(48)), lambda x: read_maps(x, "nested")),
    "map.dat": (np.int32([12, 1, 12, 0, 12, 48, *[0] * 12, 48]).tobytes(), read_maps),
}


#: The numbers that a reader takes from its file unchanged.
NUMBERS = {
    "nz.csv": lambda x: x.z,
    "cuts.txt": lambda x: [y for cut in x for y in (cut.low, cut.high) if 0 < y < np.inf],
    "table.txt": lambda x: [*x.values, *x.waves[0], *np.ravel(list(x.point.values()))],
    "haloes.txt": lambda x: [*x.positions.ravel(), *x.masses],
    "set.npz": lambda x: [*x.values, *x.covariance.ravel(), *x.sources.nz.ravel()],
    "network.npz": lambda x: np.concatenate([y.ravel() for y in x.parts()[1].values()]),
    "ratios.npz": lambda x: [*x.k, *x.S.ravel()],
}


def typed_numbers(content):
    """Every word of a text that is a number, with a decimal point or comma."""
    text = content.decode(errors="replace")
    words = re.split(r"[\s,;#]+", text) + re.split(r"[\s;#]+", text.replace(",", "."))
    return {float(x) for x in words if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", x)}


@pytest.mark.parametrize("name", FILES)
def test_damaged_bytes(tmp_path, name):
    (content, read), rng, path = FILES[name], np.random.default_rng(0), tmp_path / name
    path.write_bytes(content)
    clean, refused = read(path), 0
    for _ in range(300):
        path.write_bytes(spoiled := spoiled_bytes(content, rng))
        try:
            found = read(path)
        except InputError:
            refused += 1
            continue
        if name.endswith(".npz"):  # Its checksums show any damage to an array.
            np.testing.assert_array_equal(NUMBERS[name](found), NUMBERS[name](clean))
        elif name in NUMBERS:
            assert set(map(float, NUMBERS[name](found))) <= typed_numbers(spoiled), spoiled
    assert 0 < refused < 300


@pytest.mark.parametrize("name", ["nz.csv", "cuts.txt", "table.txt", "haloes.txt"])
@pytest.mark.parametrize("fault", [b"x", b"1.2.3", b"1-2", b"4O", b"", b"7 7"])
def test_no_bad_cell_is_passed_over(tmp_path, name, fault):
    (content, read), path = FILES[name], tmp_path / name
    for cell in re.compile(rb"\d[\d.e]*").finditer(content, content.index(b"\n")):
        path.write_bytes(spoiled := content[: cell.start()] + fault + content[cell.end() :])
        with pytest.raises(InputError):
            print(spoiled, read(path))


@pytest.mark.parametrize(
    ("name", "read"), [("euclid_dr1", DataSet.load), ("cold_sigma8", Network.load)]
)
def test_damaged_headers_and_arrays(tmp_path, name, read):
    arrays, rng = dict(np.load(shipped(f"{name}.npz"))), np.random.default_rng(0)
    header = json.loads(arrays["header"].item())
    for _ in range(300):
        key = "header" if rng.random() < 0.6 else list(arrays)[rng.integers(len(arrays))]
        others = [
            np.zeros(0),
            np.array("x"),
            np.ones((2, 2, 2)),
            arrays[key][None],
            np.array(np.nan),
        ]
        new = (
            np.bytes_(json.dumps(spoiled_tree(header, rng)))
            if key == "header"
            else others[rng.integers(5)]
        )
        np.savez(tmp_path / "file.npz", **arrays | {key: new})
        with suppress(InputError):
            read(tmp_path / "file.npz")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "read"),
    [
        ("campaign.yaml", lambda x: campaign_from(x, ROOT)[0].estimator(1.0)),
        ("des_y3_map3.yaml", lambda x: parameters_from(x.get("params", {}), load_response())),
        ("tomographic_survey.yaml", lambda x: Survey.from_settings(x, ROOT / "yaml_examples")),
    ],
)
def test_odd_settings(example, read):
    settings = yaml.safe_load((ROOT / "yaml_examples" / example).read_text())
    rng = np.random.default_rng(0)
    read(settings)
    for _ in range(400):
        with suppress(InputError):
            if isinstance(spoiled := spoiled_tree(settings, rng), dict):
                read(spoiled)


def test_weights_neither_run_code_nor_take_unbounded_memory(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.savez(tmp_path / "pickle.npz", header=np.array([Payload()]))
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("header.npy", saved(np.lib.format.write_array_header_1_0, claim))
    for name in ("pickle.npz", "huge.npz"):
        with pytest.raises(InputError, match="Cannot read"):
            Network.load(tmp_path / name)
    assert not (tmp_path / "ran").exists()
