"""`load_tensor` on files as users save them, and the download of the amino acids."""

import hashlib
import re
import struct
import threading
import tracemalloc
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import h5py
import numpy as np
import pytest
from scipy import io, sparse

import spikecore as sc
from spikecore.reproduce import datasets

X = np.random.default_rng(0).standard_normal((6, 7, 8))


def save_v73(path, arrays):
    """MATLAB's layout: a 512-byte header, then HDF5 with the axes reversed, and references for cells."""

    def write(name, value):
        if isinstance(value, dict):
            node, kind = file.create_group(name), "struct"
            for field, inner in value.items():
                write(f"{name}/{field}", inner)
        elif sparse.issparse(value):
            node, kind = file.create_group(name), "double"
            node.update(data=value.data, ir=value.indices, jc=value.indptr)
            node.attrs["MATLAB_sparse"] = value.shape[0]
        elif value.dtype.names:
            return write(name, {field: value[field] for field in value.dtype.names})
        elif value.dtype == object:
            references = [write(f"#refs#/{name}/{count}", inner).ref for count, inner in enumerate(value.T.flat)]
            node = file.create_dataset(name, data=np.reshape(references, value.T.shape), dtype=h5py.ref_dtype)
            kind = "cell"
        elif value.dtype.kind == "U":
            node, kind = file.create_dataset(name, data=value.view("u4").astype("u2").T), "char"
        else:
            node, kind = file.create_dataset(name, data=value.T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            write(name, array)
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
    pieces = {"subs": np.ones((5, 3)), "vals": np.ones(5), "size": [4, 4, 4]}
    io.savemat(tmp_path / "none.mat", {"v": np.arange(5), "sparse": pieces})
    with pytest.raises(ValueError, match="holds no tensor"):
        sc.load_tensor(tmp_path / "none.mat")
    with pytest.raises(FileNotFoundError, match="absent.npy"):
        sc.load_tensor(tmp_path / "absent.npy")


both_versions = pytest.mark.parametrize("save", [io.savemat, partial(io.savemat, do_compression=True), save_v73])


@both_versions
@pytest.mark.parametrize("other", [np.ones((9, 2)), X])
def test_there_is_no_default_beside_a_sparse_matrix(save, other, tmp_path):
    save(path := tmp_path / "x.mat", {"counts": sparse.csc_array(np.eye(9)), "coords": other})
    with pytest.raises(ValueError, match=r"counts \(a sparse array\).*variable: coords"):
        sc.load_tensor(path)
    with pytest.raises(ValueError, match=r"counts \(a sparse array\)"):
        sc.load_tensor(path, "counts")
    np.testing.assert_array_equal(sc.load_tensor(path, "coords"), other)


def test_the_pieces_of_an_array_in_npz_are_not_the_data(tmp_path):
    path = tmp_path / "x.npz"
    for form in ("csr", "csc", "coo", "dia", "bsr"):
        sparse.save_npz(path, sparse.csr_array(X[0]).asformat(form))
        with pytest.raises(ValueError, match="sparse array"):
            sc.load_tensor(path)
    np.savez(path, data=np.ones(5), coords=np.ones((3, 5), int), shape=[4, 4, 4], fill_value=0)
    with pytest.raises(ValueError, match="sparse array"):
        sc.load_tensor(path)
    np.savez(path, counts=sparse.csr_array(X[0]), coords=X[1])
    with pytest.raises(ValueError, match="counts .*never unpickled.*variable: coords"):
        sc.load_tensor(path)


@both_versions
def test_a_tucker_core_is_read_only_by_name(save, tmp_path):
    factors = np.array([np.eye(9, size) for size in X.shape] + [None], object)[:3]
    save(path := tmp_path / "x.mat", {"T": {"core": {"data": X}, "u": factors}})
    for variable in (None, "T"):
        with pytest.raises(ValueError, match=r"T \(a tensor in Tucker form\)"):
            sc.load_tensor(path, variable)
    np.testing.assert_array_equal(sc.load_tensor(path, "T.core.data"), X)


@both_versions
def test_every_element_of_a_struct_array_has_matlabs_index(save, tmp_path):
    runs = np.empty((2, 3), [("data", object)])
    for i, j in np.ndindex(2, 3):
        runs["data"][i, j] = X + 10 * i + j
    save(path := tmp_path / "x.mat", {"runs": runs, "row": runs["data"][:1]})
    with pytest.raises(ValueError, match="several") as refusal:
        sc.load_tensor(path, "runs")
    assert re.findall(r"runs.data\S+", str(refusal.value)) == [f"runs.data[{i}][{j}]" for i, j in np.ndindex(2, 3)]
    for i, j in np.ndindex(2, 3):
        for name in (f"runs.data[{i}][{j}]", f"runs.data[{i + 2 * j}]"):
            np.testing.assert_array_equal(sc.load_tensor(path, name), X + 10 * i + j)
    np.testing.assert_array_equal(sc.load_tensor(path, "row[2]"), X + 2)


@pytest.mark.parametrize("nested", [False, True])
def test_whole_numbers_keep_their_matlab_class_and_complex_ones_their_phase(nested, tmp_path):
    counts = np.arange(200, 224, dtype=np.uint8).reshape(2, 3, 4)
    content = {"counts": counts, "z": X * 1j, "on": X > 0}
    io.savemat(path := tmp_path / "x.mat", {"s": content} if nested else content)
    # As MATLAB does, mark the array as double (class 6) and leave its entries as bytes (class 9).
    flags = [struct.pack("=3I", 6, 8, matlab_class) for matlab_class in (9, 6)]
    path.write_bytes(path.read_bytes().replace(*flags))
    for name, expected in (content | {"counts": counts.astype(float)}).items():
        np.testing.assert_array_equal(sc.load_tensor(path, "s." * nested + name), expected, strict=True)


@pytest.mark.parametrize("matlab_class", ["string", "table"])
def test_a_classdef_object_blocks_the_default_unless_it_is_text(matlab_class, tmp_path):
    def element(kind, content):
        return struct.pack("=2I", kind, len(content)) + content + bytes(-len(content) % 8)

    io.savemat(path := tmp_path / "x.mat", {"X": X})
    content = path.read_bytes()
    names = b"".join(element(1, text.encode()) for text in ("notes", "MCOS", matlab_class))
    opaque = element(14, element(6, struct.pack("=2I", 17, 0)) + names + content[128:])
    path.write_bytes(content[:128] + opaque + content[128:])
    np.testing.assert_array_equal(sc.load_tensor(path, "X" if matlab_class == "table" else None), X)
    if matlab_class == "table":
        with pytest.raises(ValueError, match=r"notes \(a MATLAB table object\).*variable: X"):
            sc.load_tensor(path)


@pytest.mark.parametrize("name", ["v5.mat", "zipped.mat", "v73.mat", "x.npz"])
def test_only_the_chosen_array_is_read(name, tmp_path, monkeypatch):
    save = {"v5.mat": io.savemat, "zipped.mat": partial(io.savemat, do_compression=True), "v73.mat": save_v73}
    content = {"big": np.zeros((2000, 1000)), "text": np.full((2, 3, 4), "a"), "X": X}
    save.get(name, lambda path, arrays: np.savez(path, **arrays))(path := tmp_path / name, content)
    monkeypatch.setattr("spikecore.loading.choosing.memory_limit", lambda: 10**6)
    tracemalloc.start()
    try:
        for variable in (None, "X"):
            np.testing.assert_array_equal(sc.load_tensor(path, variable), X)
        with pytest.raises(ValueError, match=r"too large: 'big' of shape \(2000, 1000\) needs .* GiB"):
            sc.load_tensor(path, "big")
        assert tracemalloc.get_traced_memory()[1] < content["big"].nbytes / 4
    finally:
        tracemalloc.stop()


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
    parking = sc.load_tensor(data_file("birmingham_parking.mat"), missing=0)
    np.testing.assert_array_equal(np.isnan(parking), io.loadmat(data_file("birmingham_parking.mat"))["tensor"] == 0)
    assert sc.load_tensor(data_file("hangzhou_metro.mat")).dtype == np.float64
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
