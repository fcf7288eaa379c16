"""Outside readers' view of the files that the Go tests write. Usage: judge.py CHECK PATH"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from astropy.utils import data, iers

iers.conf.auto_download, iers.conf.auto_max_age, data.conf.allow_internet = False, None, False

START_SECONDS, MIDNIGHT_JD = 600.123456789, 2458849.5
SOURCE_DEG = 123.9, 48.4
PRODUCTS = np.array([3, 2, 0.5 + 0.25j, 0.5 - 0.25j])  # XX YY XY YX
close, equal = np.testing.assert_allclose, np.testing.assert_array_equal


def strictly(paths, **options):
    from pyuvdata import UVData

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return UVData.from_file(paths, strict_uvw_antpos_check=True, check_autos=True, fix_autos=False, **options)


def sky(folder):
    from pyuvdata.utils.phasing import calc_frame_pos_angle

    cases = sorted(folder.glob("*.json"))
    assert cases
    for case in cases:
        print(case.stem, flush=True)
        h = json.loads(case.read_text())
        uv = strictly(sorted(map(str, folder.glob(case.stem + ".*.uvh5"))))
        equal(uv.telescope.antenna_names, [s["name"] for s in h["stations"]])
        centre = [c.to_value("m") for c in uv.telescope.location.geocentric]
        # pyuvdata's tolerance for positions is 1 mm.
        close(uv.telescope.antenna_positions + centre, [s["itrf_m"] for s in h["stations"]], rtol=0, atol=1e-4)
        equal(np.sort(uv.freq_array), np.sort(h["frequencies_hz"]))
        equal(uv.polarization_array, [-5, -6, -7, -8][: h["pols"] ** 2])
        times, step = np.unique(uv.time_array, return_inverse=True)
        equal(times, MIDNIGHT_JD + (START_SECONDS + 2 * np.arange(3)) / 86400)
        kind = "unprojected" if not h["direction"] else "driftscan" if h["direction"]["Horizontal"] else "sidereal"
        equal([c["cat_type"] for c in uv.phase_center_catalog.values()], [kind])

        baseline = uv.ant_2_array * (uv.ant_2_array + 1) // 2 + uv.ant_1_array
        weight = np.where((baseline == 1) & (step == 1), 0, np.where(baseline == 2, 0.5, 1))[:, None, None]
        edge = np.isin(uv.freq_array, h["frequencies_hz"][:: h["channels"]])[:, None] & h["edge_channel"]
        equal(uv.nsample_array, np.broadcast_to(weight, uv.data_array.shape))
        equal(uv.flag_array, np.broadcast_to((weight == 0) | edge, uv.data_array.shape))

        # The strict check allows 1 m; the stored angles should rebuild uvw but for rounding.
        rebuilt = uv.copy(metadata_only=True)
        rebuilt.set_uvws_from_antenna_positions()
        close(uv.uvw_array, rebuilt.uvw_array, rtol=0, atol=1e-3)
        if case.stem == "far":  # the 0.05 arcseconds allowed to the geometry are 0.25 m here
            rebuilt.phase(ra=h["direction"]["Lon"], dec=h["direction"]["Lat"], cat_name="again")
            # By default pyuvdata measures the frame's angle half a degree to the south: 5 arcseconds off, here.
            rebuilt.phase_center_frame_pa = calc_frame_pos_angle(
                time_array=rebuilt.time_array,
                app_ra=rebuilt.phase_center_app_ra,
                app_dec=rebuilt.phase_center_app_dec,
                telescope_loc=rebuilt.telescope.location,
                ref_frame="icrs",
                offset_pos=1e-5,
            )
            rebuilt.set_uvws_from_antenna_positions()
            close(uv.uvw_array, rebuilt.uvw_array, rtol=0, atol=0.25)
            continue
        uv.phase(ra=np.radians(SOURCE_DEG[0]), dec=np.radians(SOURCE_DEG[1]), cat_name="source")
        # 0.05 arcseconds on 1 km at 2 m are 0.0008 radians, of an amplitude of 3.
        close(uv.data_array, np.broadcast_to((weight > 0) * PRODUCTS[: uv.Npols], uv.data_array.shape), atol=2.4e-3)
        if case.stem != "names":  # FITS is ASCII
            uv.write_uvfits(str(case.with_suffix(".uvfits")))
        uv.write_ms(str(case.with_suffix(".ms")))


def opens(folder):
    paths = sorted(folder.glob("*.uvh5"))
    assert paths
    for path in paths:
        uv = strictly(str(path))
        assert uv.Nblts == uv.Ntimes * uv.Nbls > 0


def prefixes(folder):
    import h5py

    def read(path):
        with h5py.File(path) as f:
            header = f["Header"]
            growing = {d.name: d[()] for d in [*header.values(), *f["Data"].values()] if getattr(d, "chunks", None)}
            return growing, header["Nblts"][()], header["Ntimes"][()]

    paths = sorted(folder.glob("*.uvh5"))
    whole, _, _ = read(paths[-1])
    assert len(whole) == 13
    for path in paths:
        growing, rows, times = read(path)
        assert rows == 3 * times > 0
        for name, values in whole.items():
            assert np.array_equal(growing[name], values[:rows]), (path, name)
    for path in paths[::20]:
        strictly(str(path))


def last(path):
    import h5py

    with h5py.File(path) as f:
        times, count = np.unique(f["Header/time_array"]), f["Header/Nbls"][()]
        first = f["Data/visdata"][:count]
    uv = strictly(str(path), times=times[-1:])
    first[0, 0, 0] = len(times) - 1
    equal(uv.data_array, first)


def image(path):
    from astropy.io import fits
    from astropy.wcs import WCS

    with fits.open(path) as f:
        pixels, (x, y) = f[0].data.squeeze(), WCS(f[0].header).celestial.wcs_world2pix(*SOURCE_DEG, 0)
        equal(np.unravel_index(pixels.argmax(), pixels.shape), np.round([y, x]))
        # Half a pixel from the peak of a beam some 25 pixels wide costs under 1%.
        close(pixels.max(), PRODUCTS[:2].real.mean(), rtol=0.01)


def centred(path):
    from casacore.tables import table

    (direction,) = table(str(path / "FIELD"), ack=False).getcol("PHASE_DIR")
    close(np.degrees(direction[0]) % 360, SOURCE_DEG, rtol=0, atol=0.1 / 3600)  # twice the geometry's allowance
    main = table(str(path), ack=False)
    xx = main.getcol("DATA")[..., 0][~main.getcol("FLAG")[..., 0]]
    close(xx, PRODUCTS[0], atol=2.4e-3)  # as in sky


if __name__ == "__main__":
    checks = {check.__name__: check for check in (sky, opens, prefixes, last, image, centred)}
    checks[sys.argv[1]](Path(sys.argv[2]))
