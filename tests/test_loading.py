"""`load_tensor` on files as users save them, and the download of the amino acids."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import h5py
import numpy as np
import pytest
from scipy import io

import spikecore as sc
from spikecore.reproduce import datasets

X = np.random.default_rng(0).standard_normal((6, 7, 8))


def save_v73(path, arrays):
    """MATLAB's layout: a 512-byte header, then HDF5 with the axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


SAVERS = {
    "x.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "x.npz": lambda path: np.savez_compressed(path, X=X, axis=np.arange(6), notes=np.array([{"a": 1}])),
    "v5.mat": lambda path: io.savemat(path, {"X": X, "concentrations": np.ones((6, 3)), "title": "run"}),
    "Zipped é.MAT": lambda path: io.savemat(path, {"X": X}, do_compression=True, appendmat=False),
    "struct.mat": lambda path: io.savemat(path, {"study": {"name": "a", "raw": {"data": X}}}),
    "cell.mat": lambda path: io.savemat(path, {"trials": np.array(["label", X], object)}),
    "v73.mat": lambda path: save_v73(path, {"group/X": X}),
}


@pytest.mark.parametrize("name", SAVERS)
def test_round_trip_and_truncation(name, tmp_path):
    SAVERS[name](path := tmp_path / name)
    np.testing.assert_array_equal(sc.load_tensor(path), X)
    content, cut = path.read_bytes(), tmp_path / f"cut {name}"
    for size in (0, 20, len(content) // 2):
        cut.write_bytes(content[:size])
        with pytest.raises(ValueError, match="cut .* truncated"):
            sc.load_tensor(cut)


def test_npy_is_mapped_read_only(tmp_path):
    np.save(tmp_path / "x.npy", X)
    tensor = sc.load_tensor(str(tmp_path / "x.npy"))
    assert isinstance(tensor, np.memmap)
    assert not tensor.flags.writeable


def test_several_tensors_are_listed(tmp_path):
    io.savemat(path := tmp_path / "two.mat", {"a": X, "s": {"b": X[:3]}})
    with pytest.raises(ValueError, match=r"several tensors.*variable: a \(6, 7, 8\), s.b \(3, 7, 8\)"):
        sc.load_tensor(path)
    with pytest.raises(ValueError, match="no tensor named 'c'"):
        sc.load_tensor(path, "c")
    assert sc.load_tensor(path, "s").shape == sc.load_tensor(path, variable="s.b").shape == (3, 7, 8)


def test_files_without_a_tensor_say_so(tmp_path):
    sparse = {"subs": np.ones((5, 3)), "vals": np.ones(5), "size": [4, 4, 4]}
    io.savemat(tmp_path / "none.mat", {"v": np.arange(5), "sparse": sparse})
    with pytest.raises(ValueError, match="holds no tensor"):
        sc.load_tensor(tmp_path / "none.mat")
    with pytest.raises(FileNotFoundError, match="absent.npy"):
        sc.load_tensor(tmp_path / "absent.npy")


def test_nothing_is_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    np.save(tmp_path / "x.npy", np.array([[Marker()]]))
    np.savez(tmp_path / "x.npz", X=np.array([[Marker()]]))
    for name, message in (("x.npy", "never unpickled"), ("x.npz", "holds no tensor")):
        with pytest.raises(ValueError, match=message):
            sc.load_tensor(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def test_files_written_by_matlab(data_file):
    assert sc.load_tensor(data_file("claus.mat")).shape == (5, 201, 61)
    assert sc.load_tensor(data_file("aminoacids_ttb_object_v5.mat")).shape == (5, 201, 61)
    assert sc.load_tensor(data_file("dorrit.mat")).shape == (27, 551, 24)
    expected = np.stack([[[1, 3], [4, 2]], [[1, 2], [3, 4]]], axis=-1)
    np.testing.assert_array_equal(sc.load_tensor(data_file("matjl_array_v73.mat")), expected)


def test_the_download_checks_its_hash(tmp_path, monkeypatch):
    monkeypatch.delenv("SPIKECORE_DATA", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    io.savemat(tmp_path / "served.mat", {"X": X})
    digest = "sha256:" + hashlib.sha256((tmp_path / "served.mat").read_bytes()).hexdigest()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served.mat"
        try:
            with pytest.raises(ValueError, match="does not match"):
                datasets.amino_acids_file(url)
            np.testing.assert_array_equal(sc.load_tensor(datasets.amino_acids_file(url, digest)), X)
        finally:
            server.shutdown()


def test_a_different_local_copy_is_refused_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("SPIKECORE_DATA", str(tmp_path))
    (tmp_path / "claus.mat").write_text("mine")
    with pytest.raises(ValueError, match="SHA-256"):
        datasets.amino_acids_file()
    assert (tmp_path / "claus.mat").read_text() == "mine"
