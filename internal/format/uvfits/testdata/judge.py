"""Reads the test's file strictly, and rephases it to the source. Usage: FILE RA DEC STATIONS TOLERANCE_DEG"""
import sys
import warnings

import numpy as np
from astropy.io import fits
from astropy.time import Time
from astropy.utils import data, iers

iers.conf.auto_download, iers.conf.auto_max_age, data.conf.allow_internet = False, None, False
from pyuvdata import UVData  # noqa: E402

path, (ra, dec, stations, tolerance) = sys.argv[1], map(float, sys.argv[2:])
with fits.open(path) as hdus:
    hdus.verify("exception")
with warnings.catch_warnings():
    warnings.simplefilter("error", UserWarning)
    uv = UVData.from_file(path, strict_uvw_antpos_check=True, fix_autos=False)
assert list(uv.telescope.antenna_names) == [f"long name %C3%A9 {i}" for i in range(int(stations))]
assert uv.Nbls == stations * (stations + 1) / 2
assert uv.telescope.name == "O'Brien%0A"
assert np.array_equal(uv.freq_array, np.add.outer([150e6, 150.2e6, 140e6, 140.2e6], [-1e5, 0]).ravel())
seconds = (np.unique(uv.time_array) - Time("2020-03-01T23:59:59.5").jd) * 86400
assert np.abs(seconds - np.arange(uv.Ntimes)).max() < 1e-4, seconds  # a float64 date has steps of 40 us
assert np.all(uv.nsample_array == 0.75) and uv.flag_array[:, ::2].all() and not uv.flag_array[:, 1::2].any()

# pyuvdata takes its bearing of north half a degree from the pointing, which turns u and v by this much.
turn = abs(uv.phase_center_frame_pa[0] * np.tan(uv.phase_center_app_dec[0])) * np.pi / 360
stored = uv.uvw_array.copy()
uv.set_uvws_from_antenna_positions(update_vis=False)
allowed = 2.5e-7 + np.array([turn, turn, 0])  # 0.05 arcseconds, the accuracy that we promise
assert np.all(np.abs(stored - uv.uvw_array) <= allowed * np.linalg.norm(stored, axis=1)[:, None])
before = np.abs(np.angle(uv.data_array[..., 0], deg=True)).max()
uv.phase(ra=ra, dec=dec, cat_name="source")
want = np.array([{-5: 2, -6: 3, -7: 1j, -8: -1j}[p] for p in uv.polarization_array])
error = np.abs(uv.data_array / want - 1).max()
assert before > 90 and np.degrees(error) < tolerance, (before, np.degrees(error))
print("ok")
