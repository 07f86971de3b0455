"""netCDF, HDF5 and long tables, and the option `missing`."""

import sys

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import spikecore as sc

RAIN = xr.DataArray(
    np.where(np.arange(24) == 5, np.nan, np.random.default_rng(0).normal(0, 900, 24)).reshape(4, 2, 3),
    coords={
        "site": ["$x$", "<b>", "=1+1", "Zürich"],
        "day": pd.to_datetime(["2024-01-02", "2024-01-15"]),
        "depth": [0.5, 2, 10],
    },
    name="rain",
)
TABLE = RAIN.to_dataframe().reset_index()
SAVERS = {
    "classic.nc": lambda path: RAIN.to_netcdf(path, format="NETCDF3_CLASSIC"),
    "v4.nc": RAIN.to_netcdf,
    "x.h5": lambda path: RAIN.to_netcdf(path, engine="h5netcdf"),
    "columns.parquet": TABLE.dropna().to_parquet,
    "indexed.parquet": RAIN.to_dataframe().to_parquet,
    "typed.parquet": TABLE.astype({"site": "category", "rain": "Float64"}).assign(day=TABLE.day.dt.date).to_parquet,
    "numbered.csv": TABLE.to_csv,
    "shuffled.csv": lambda path: TABLE.dropna().sample(frac=1, random_state=0).to_csv(path, index=False),
    "r.csv": lambda path: TABLE.to_csv(path, na_rep="NA", quoting=2),
    "bom.csv": lambda path: TABLE.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
    "german.csv": lambda path: TABLE.to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y"
    ),
    "title.csv": lambda path: path.write_text("Rain, 2024;;;\n\n" + TABLE.to_csv(index=False, sep=";"), "utf-8"),
    "sep.csv": lambda path: path.write_text("sep=;\r\n" + TABLE.to_csv(index=False, sep=";", decimal=","), "utf-8"),
    "named months.csv": lambda path: TABLE.to_csv(path, index=False, date_format="%d-%b-%y"),
    "mac.csv": lambda path: TABLE.to_csv(path, index=False, lineterminator="\r", date_format="%B %d, %Y 12:00 AM"),
    "us.csv": lambda path: TABLE.to_csv(path, index=False, date_format="%m/%d/%Y"),
    "wide characters.tsv": lambda path: TABLE.to_csv(path, index=False, sep="\t", encoding="utf-16"),
}


@pytest.fixture
def load_text(tmp_path):
    def load(text, **options):
        (tmp_path / "x.csv").write_text(text, "utf-8")
        return sc.load_labelled(tmp_path / "x.csv", **options)

    return load


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_labelled_tensor_and_results_can_be_saved(name, tmp_path):
    SAVERS[name](path := tmp_path / name)
    loaded = sc.load_labelled(path)
    xr.testing.assert_identical(loaded, RAIN)
    np.testing.assert_array_equal(sc.load_tensor(path, "rain"), RAIN.values, strict=True)
    result = sc.hosvd(loaded.fillna(0)).to_xarray()
    result.to_netcdf(tmp_path / "results.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "results.nc"), result)


@pytest.mark.parametrize("name", ["classic.nc", "v4.nc", "x.h5", "columns.parquet"])
def test_a_truncated_file_is_refused_in_one_line(name, tmp_path):
    SAVERS[name](path := tmp_path / name)
    content = path.read_bytes()
    for size in (0, 20, len(content) - 16):
        (cut := tmp_path / f"{size} {name}").write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"\A.* truncated.*\Z"):
            sc.load_tensor(cut)


def test_netcdf_masks_packing_groups_and_coordinates(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "x.nc", "w") as root:
        for dim in ("time", "x"):
            root.createDimension(dim, 2)
        root.createVariable("time", "f8", "time").units = "months since 1960-01-01"
        root["time"][:] = [3, 4]
        root.createVariable("run/unwritten", "f4", ("time", "x"))[0] = [1, 2]
        root.createVariable("image", "u1", ("x", "x"))[:] = [[0, 255], [1, 2]]
        root.createVariable("lat", "f8", "x")[:] = [47, 48]
        packed = root.createVariable("packed", "i2", ("time", "x"), fill_value=-1)
        packed[:] = [[-1, 2], [4, 999]]
        packed.setncatts({"scale_factor": 0.5, "valid_max": np.int16(100), "units": "days", "coordinates": "lat"})
    unwritten, packed = sc.load_labelled(path, "run"), sc.load_labelled(path, "/packed")
    np.testing.assert_array_equal(unwritten, [[1, 2], [np.nan, np.nan]])
    assert (unwritten.name, unwritten.time.values.tolist()) == ("run/unwritten", [3, 4])
    assert unwritten.time.units == "months since 1960-01-01"
    np.testing.assert_array_equal(packed, [[np.nan, 1], [2, np.nan]])
    assert (packed.attrs, packed.lat.values.tolist()) == ({"units": "days"}, [47, 48])
    assert sc.load_labelled(path, "image").values.tolist() == [[0, 255], [1, 2]]
    with pytest.raises(ValueError, match="several tensors.*image.*packed.*run/unwritten"):
        sc.load_tensor(path)


def test_plain_hdf5(tmp_path):
    cube = np.arange(27, dtype="f4").reshape(3, 3, 3)
    with h5py.File(path := tmp_path / "x.hdf5", "w") as file:
        file.create_dataset("a/b/cube", data=cube, compression="lzf")
        file.create_dataset("huge", (10**7, 10**7), "f8", chunks=(10, 10))
        file.update(title="run", count=3, names=["a", "b"], on=cube[0] > 3, log=np.zeros(4, "f8,i4"))
    xr.testing.assert_identical(
        sc.load_labelled(path), xr.DataArray(cube, dims=["mode_0", "mode_1", "mode_2"], name="a/b/cube")
    )
    with pytest.raises(ValueError, match="too large.* 745,058.1 GiB"):
        sc.load_tensor(path, "huge")
    with h5py.File(path, "a") as file:
        file.create_group("X").update(data=[1.0], indices=[0], indptr=[0, 1])
    with pytest.raises(ValueError, match=r"X \(a sparse array\)"):
        sc.load_tensor(path)


@given(shape=st.lists(st.integers(2, 4), min_size=2, max_size=4), seed=st.integers(0, 999), european=st.booleans())
def test_any_tensor_survives_a_long_table(tmp_path_factory, shape, seed, european):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape) * 10.0 ** rng.integers(-20, 20, shape)
    X.flat[rng.integers(X.size)] = np.nan
    rows = [",".join([str(value), *(str(5 * i) for i in index)]) for index, value in np.ndenumerate(X)]
    text = "\n".join([",".join("vijkl"[: X.ndim + 1]), *(row for row in rng.permutation(rows) if "nan" not in row)])
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text.replace(",", ";").replace(".", ",") if european else text)
    np.testing.assert_array_equal(sc.load_tensor(path, "v"), X)


@pytest.mark.parametrize(
    "labels",
    [["NA", "None"], ["007", "010"], ["1.1", "1.10"], [2, 10], [-0.5, 1e3], ["1" * 20, "2" * 20], ["a", "東京"],
     ["CO₂", "IL-1β"], ["2.5", "10317.001000"], ["2E1", "1E2"], ["1.2.10", "1.3.11"], ["8:00", "10:00"], [1e-5, 0.5],
     ["12:00 AM", "1:30 AM", "11 AM", "1:00 PM"], ["Jan", "February"], ["Dec-23", "Jan-24"], ["Co", "co"]],
)  # fmt: skip
def test_labels_are_kept(labels, load_text):
    assert load_text("i,j,v\n" + "".join(f"{label},x,1\n" for label in labels[::-1])).i.values.tolist() == labels


def test_full_width_numbers_and_dates_are_read_like_ascii_ones(load_text):
    clean = "n,x,day,v\n10,-0.5,2024-01-02,1.5\n2,-0.5,2024-01-02,-2\n2,1.5,2024-01-15,3e2\n"
    header, first, *others = clean.splitlines(keepends=True)
    wide = "".join(others).translate(str.maketrans("0123456789.-e", "０１２３４５６７８９．－ｅ"))
    xr.testing.assert_identical(load_text(header + first + wide), load_text(clean))
    assert load_text("i,j,v\n第１期,10²,1\n").to_series().index.tolist() == [("第１期", "10²")]
    assert load_text("i,j,v\ns１,a,1\ns1,b,2\n").sel(i="s1").values.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("i,j,v\na,x,1\n\nb,x,2\na,x,3", "repeated keys: rows 2 and 5 both have i=a, j=x"),
        ("i,j,v\na,x,1\n,x,2", "no label in column 'i' of row 3"),
        ("i,j,v\n1,x,1\nNaN,x,2", "'NaN' among the numbers that label 'i'"),
        ("i,j,v\na,x,1\nb,x,<0.1", "'<0.1' in row 3 of column 'v'"),
        ("i,j,v\na,x,1\nb,x,2,5", "does not match its header.*line 3"),
        ("i;j;v\na;x;1.234\nb;x;987", "may be 1.234 or 1234"),
        ("i;j;v\na;x;1,5\nb;x;2.5", "one decimal mark"),
        ("i,j,v\n01/02/2024,x,1", "day or the month first"),
        ("1,1,0.5\n1,2,0.7", "where the last column's name should be"),
        ("Rain in 2024\ni,v\na,1", "starts with 'Rain in 2024'"),
        ("i,j,v\nBern,x,1\nbern,y,2\nChur,x,3", "both 'Bern' and 'bern'"),
        ("i,j,v\n1,x,1\n01,y,2\n2,x,3", "both '01' and '1'"),
        ("i,j,v\na,x,1\nb,x,2\nTotal,x,3\na,y,5\nb,y,1\nTotal,y,6", "the total 'Total'"),
        ("i,j,v\n1,x,1\n2,x,2\n1,y,4\nGrand total,all,7", "the total 'Grand total'"),
        ("site,year,temp,rain,wind\na,1,3.5,20,1\na,2,,31,2\nb,1,4.5,9,1\nb,2,2,8,3", r"melt\(\['site', 'year'\]\)"),
        ("i,i,v\na,x,1", "several columns named 'i'"),
        ("i,j,v,remarks\na,x,1,", "no numbers in column 'remarks'"),
        ("i,j,v\n", "no rows"),
        ("", "empty"),
        (
            "i,j,k,l,v\n" + "".join(f"{n},{n},{n},{n + m},1\n" for n in range(3000) for m in (0, 1)),
            "grid of i, j, k, l .* GiB",
        ),
        ("i,j,wind,v\n" + "".join(f"{n // 5},{n % 5},{n % 7},1\n" for n in range(30)), "'wind' that looks like"),
    ],
    ids=lambda text: text[:24],
)
def test_a_table_that_cannot_be_used_gets_one_line(text, message, load_text):
    with pytest.raises(ValueError, match=rf"\A.*x\.csv .*{message}.*\Z"):
        load_text(text)


def test_missing_names_a_value(tmp_path, load_text):
    for dtype, missing in (("float32", -999.9), ("uint8", 0), ("int64", "-1")):
        np.save(path := tmp_path / f"{dtype}.npy", np.array([[float(missing), 1], [2, 3]]).astype(dtype))
        np.testing.assert_array_equal(sc.load_tensor(path, missing=missing), [[np.nan, 1], [2, 3]])
    np.testing.assert_array_equal(load_text("i,j,v\na,x,n.d.\na,y,2", missing="n.d."), [[np.nan, 2]])
    with pytest.raises(ValueError, match="missing must be a number"):
        sc.load_tensor(path, missing="n.d.")


def test_an_absent_extra_is_named(tmp_path, monkeypatch):
    np.savez(tmp_path / "x.npz", rain=RAIN)
    assert sc.load_labelled(tmp_path / "x.npz").name == "rain"
    monkeypatch.setitem(sys.modules, "xarray", None)
    assert sc.load_tensor(tmp_path / "x.npz").shape == RAIN.shape
    with pytest.raises(ImportError, match="pip install xarray"):
        sc.load_labelled(tmp_path / "x.npz")


def test_spellings_of_one_label_are_one_slice(load_text):
    clean = load_text("n,día,site,v\n1,2024-01-15,é,1\n1,2024-02-01,é,2\n2.5,2024-01-15,é,3\n2.5,2024-02-01,a,4")
    mixed = 'n,di\u0301a,site,v\n1,15 Jan 2024,é,1\n1.0,2024-02-01,e\u0301,2\n2.5,15/01/2024,é,3\n2.5,Feb 2024, "a",4'
    xr.testing.assert_identical(load_text(mixed), clean)
    assert load_text("i,j,v\na,x,1\nb,x,2\ntotal,x,9").shape == (3, 1)  # It is not their sum.


def test_excel_sheets(tmp_path):
    plain = TABLE[TABLE.site != "=1+1"]
    with pd.ExcelWriter(path := tmp_path / "x.xlsx") as book:
        plain.to_excel(book, sheet_name="wet", startrow=2, startcol=1, index=False)
        pd.DataFrame({"i": ["007", "x"], "j": 1, "v": [1.5, "n.d."]}).to_excel(book, sheet_name="dry")
    xr.testing.assert_allclose(sc.load_labelled(path, "wet/rain"), RAIN.drop_sel(site="=1+1"))
    assert sc.load_labelled(path, "dry", "n.d.").to_series().dropna().to_dict() == {("007", 1): 1.5}
    with pytest.raises(ValueError, match="several sheets.*wet, dry"):
        sc.load_tensor(path)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("rows", [2, 70_000])
def test_netcdf_markers_of_another_type_and_a_file_cut_short(form, rows, tmp_path):
    with netCDF4.Dataset(path := tmp_path / "x.nc", "w", format=form) as root:
        root.setncattr("mode", "test")
        dims = root.createDimension("t", rows), root.createDimension("x", 2)
        cases = {
            "marked": ("f4", [-99.9, 1], {"missing_value": -99.9}, [np.nan, 1]),
            "bounded": ("f4", [-99.9, 0.1], {"valid_range": [0.0, 0.1]}, [np.nan, 0.1]),
            "packed": ("i2", [900, 2], {"scale_factor": 0.01, "valid_range": [0.0, 10.0]}, [9, 0.02]),
            "pressure": ("i1", [-1, 2], {"_Unsigned": "true"}, [255, 2]),
        }
        for name, (dtype, values, attrs, _) in cases.items():
            root.createVariable(name, dtype, dims)[:] = [values] * rows
            root[name].setncatts(attrs)
        root.createVariable("x", "f8", "x").formula_terms = "ps: pressure"
    for name, (*_, expected) in cases.items():
        np.testing.assert_allclose(sc.load_tensor(path, name)[-1], expected, rtol=1e-6)
    path.write_bytes(path.read_bytes()[: -5 if rows == 2 else 9 * rows * 2])
    with pytest.raises(ValueError, match="truncated"):
        sc.load_tensor(path, "marked")


def test_hdf5_as_h5py_writes_it(tmp_path):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file.create_dataset("run/X", (2, 3, 4), "f4", fillvalue=-9)[0] = 1
        file.update(nm=[5, 6, 7], kind=np.dtype("f4"), lost=h5py.SoftLink("/gone"), far=h5py.ExternalLink("no.h5", "/"))
        file["run/up"] = file
        file["nm"].make_scale()
        file["run/X"].dims[1].attach_scale(file["nm"])
        file["run/X"].dims[2].label = "time"
    X = sc.load_labelled(path)
    assert (X.dims, X.nm.values.tolist()) == (("mode_0", "nm", "time"), [5, 6, 7])
    np.testing.assert_array_equal(X[:, 0, 0], [1, np.nan])


def test_a_marker_in_nullable_single_precision(tmp_path):
    pd.DataFrame({"i": 1, "j": [1, 2], "v": pd.array([-99.9, 1], "Float32")}).to_parquet(path := tmp_path / "x.parquet")
    np.testing.assert_array_equal(sc.load_tensor(path, missing=-99.9), [[np.nan, 1]])


@pytest.mark.parametrize(
    "index",
    [
        pd.CategoricalIndex(list("cab")), pd.period_range("2024-01", periods=3, freq="M"), pd.interval_range(0, 3),
        pd.date_range("2024-01-01", periods=3, tz="Europe/Zurich"), pd.Index([1, 2, 3], "Int64", name="di\u0301a"),
    ],
)  # fmt: skip
def test_results_on_pandas_own_labels_can_be_saved(index, tmp_path):
    frame = pd.DataFrame(np.outer([1, 2, 3], [1, 2, 4, 5]), index)
    for X in (frame, xr.DataArray(frame.to_numpy(), {"i": index.rename("i")}, ("i", "j"))):
        for result in (sc.hosvd(X).to_xarray(), sc.denoise(X).to_xarray().to_dataset(name="X")):
            result.to_netcdf(tmp_path / "x.nc")
            xr.testing.assert_equal(xr.load_dataset(tmp_path / "x.nc"), result)
