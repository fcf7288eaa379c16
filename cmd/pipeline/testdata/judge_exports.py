"""Outside readers' view of a run of make_sky.py's sky. Usage: judge_exports.py CHECK TRUTH.json PATH..."""

import json
import sys
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.utils import data, iers

iers.conf.auto_download, iers.conf.auto_max_age, data.conf.allow_internet = False, None, False
close, equal = np.testing.assert_allclose, np.testing.assert_array_equal
truth = json.loads(Path(sys.argv[2]).read_text())


def visibilities(folder, *exports):
    from pyuvdata import UVData

    def strictly(paths):
        return UVData.from_file(paths, strict_uvw_antpos_check=True, check_autos=True, fix_autos=False)

    run = strictly(sorted(map(str, Path(folder).glob("visibilities*.uvh5"))))
    run.reorder_blts()
    assert run.Ntimes > 1 and run.flag_array.any() and not run.flag_array.all()
    for path in exports:
        uv = strictly(path)
        uv.reorder_blts()
        equal(uv.telescope.antenna_names, truth["stations"])
        for name in "data_array", "flag_array", "nsample_array", "polarization_array":
            equal(getattr(uv, name), getattr(run, name), err_msg=f"{path}: {name}")
        close(uv.freq_array, run.freq_array, rtol=0, atol=1e-3)  # pyuvdata's own tolerance
        close(uv.time_array, run.time_array, rtol=0, atol=5e-10)  # one step of a float64 date
        close(uv.uvw_array, run.uvw_array, rtol=2e-7)  # float32


def image(path):
    from astropy.wcs import WCS

    with fits.open(path) as f:
        pixels, (x, y) = f[0].data.squeeze(), WCS(f[0].header).celestial.wcs_world2pix(*truth["source_deg"], 0)
    assert np.hypot(x - len(pixels) / 2, y - len(pixels) / 2) > 50
    equal(np.unravel_index(pixels.argmax(), pixels.shape), np.round([y, x]))
    # The source's own noise is 0.3%, the pulses add up to 0.4%, and missing the pixel's centre costs up to 1%.
    close(pixels.max(), truth["source_power"], rtol=0.02)


def check_beam(power, mhz, start_mjd, start_seconds, step):
    close(mhz[power.mean(0).argmax()] * 1e6, truth["line_hz"], rtol=0, atol=1)
    start = (start_mjd - 40587) * 86400 - truth["start_unix_second"] + start_seconds
    close(start, truth["start_offset_s"], rtol=0, atol=step / 64)  # a beam's sample is 64 of the station's
    series = power.mean(1)
    bright = start + (np.flatnonzero(series > 2.5 * np.median(series)) + 0.5) * step
    near = np.abs(bright[:, None] - truth["pulse_offsets_s"]) < truth["pulse_width_s"] / 2 + step
    assert near.any(0).all() and near.any(1).all(), bright


def filterbank(path):
    import blimpy

    w = blimpy.Waterfall(path)
    close([w.header["src_raj"].deg, w.header["src_dej"].deg], truth["pulsar_deg"], rtol=0, atol=1e-6)
    check_beam(w.data[:, 0], w.get_freqs(), w.header["tstart"], 0, w.header["tsamp"])


def psrfits(path):
    with fits.open(path) as f:
        f.verify("exception")
        head, table, rows = f[0].header, f["SUBINT"].header, f["SUBINT"].data
        codes = rows["DATA"].reshape(len(rows), table["NSBLK"], table["NCHAN"])
        power = (codes * rows["DAT_SCL"][:, None] + rows["DAT_OFFS"][:, None]).reshape(-1, table["NCHAN"])
        check_beam(power, rows["DAT_FREQ"][0], head["STT_IMJD"], head["STT_SMJD"] + head["STT_OFFS"], table["TBIN"])


{check.__name__: check for check in (visibilities, image, filterbank, psrfits)}[sys.argv[1]](*sys.argv[3:])
