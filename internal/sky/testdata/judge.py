"""Outside answers for the geometry tests, as JSON on standard output.

judge.py erfa COUNT   seeded cases with ERFA's answers, one a line; erfa.jsonl is the output for 16
judge.py uvw          pyuvdata's uvw for the apparent coordinates on standard input
judge.py iers         astropy's finals file, its values, and pyuvdata's coordinates, at seeded times
"""

import json
import sys
import warnings
from datetime import UTC, datetime

import erfa
import numpy as np

warnings.simplefilter("ignore", erfa.ErfaWarning)  # "dubious year": leap seconds yet to be announced
rng = np.random.default_rng(1972)


def place():
    return rng.uniform(-np.pi, np.pi), np.arcsin(rng.uniform(-1, 1))


def leap_times():
    rows = erfa.leap_seconds.get()
    return [datetime(y, m, 1, tzinfo=UTC).timestamp() for y, m, _ in rows if (y, m) > (1972, 1)]


def erfa_case(index):
    seconds = rng.uniform(63072000, 4133980800)  # 1972 to the end of 2100
    if index % 8 == 1:
        seconds = rng.choice(leap_times()) + rng.choice([-43200, -0.25, 0, 0.25])
    t = datetime.fromtimestamp(seconds, UTC)
    utc = erfa.dtf2d("UTC", t.year, t.month, t.day, t.hour, t.minute, t.second + t.microsecond / 1e6)
    tt = erfa.taitt(*erfa.utctai(*utc))
    (lon, lat), height = place(), rng.uniform(-400, 6000)
    ra, dec = place()
    if index % 8 == 2:  # from the Sun's limb to 5 degrees away
        sun, side = erfa.pn(-erfa.epv00(*tt)[0]["p"])[1], rng.normal(size=3)
        ra, dec = erfa.c2s(sun + erfa.pn(np.cross(sun, side))[1] * np.radians(0.27 * 20 ** rng.uniform()))
    if index % 8 == 3:
        dec = rng.choice([-1, 1]) * (np.pi / 2 - rng.choice([0, 1e-6, 1e-3]))
    if index % 8 == 4:
        lat = rng.choice([-1, 1]) * np.radians(89.99)
    dut1, (xp, yp) = rng.uniform(-0.9, 0.9), rng.uniform(-0.6, 0.6, 2)
    az, zenith, hour, app_dec, _, _ = erfa.atco13(
        ra, dec, 0, 0, 0, 0, *utc, dut1, lon, lat, height, xp * erfa.DAS2R, yp * erfa.DAS2R, 0, 0, 0, 0
    )
    pole = erfa.pom00(xp * erfa.DAS2R, yp * erfa.DAS2R, erfa.sp00(*tt))
    to_itrf = erfa.c2tcio(np.eye(3), erfa.era00(*erfa.utcut1(*utc, dut1)), pole)
    return {
        "wavefront": (to_itrf @ erfa.s2c(*erfa.atci13(ra, dec, 0, 0, 0, 0, *tt)[:2])).tolist(),
        "time": t.isoformat(),
        "tai": erfa.dat(t.year, t.month, t.day, 0),
        "earth": [dut1, xp, yp],
        "geodetic": [lon, lat, height],
        "site": erfa.gd2gc(1, lon, lat, height).tolist(),
        "icrs": [ra, dec],
        "toward": erfa.s2c(lon - hour, app_dec).tolist(),
        "horizon": [az, np.pi / 2 - zenith],
        "lst": erfa.gst06a(*erfa.utcut1(*utc, dut1), *tt) + lon,
    }


def uvw_cases():
    from pyuvdata.utils.phasing import calc_uvw

    for case in json.load(sys.stdin):
        ra, dec, angle, lst = np.array(case["Apparent"])[:, None]
        lon, lat, _ = erfa.gc2gd(1, case["Site"])
        yield calc_uvw(
            app_ra=ra,
            app_dec=dec,
            frame_pa=angle,
            lst_array=lst,
            telescope_lat=lat,
            telescope_lon=lon,
            antenna_positions=np.array([[0, 0, 0], case["Baseline"]]),
            antenna_numbers=[0, 1],
            ant_1_array=np.array([0]),
            ant_2_array=np.array([1]),
        )[0].tolist()


def iers_cases():
    from astropy.coordinates import EarthLocation
    from astropy.time import Time
    from astropy.utils import data, iers

    iers.conf.auto_download, iers.conf.auto_max_age, data.conf.allow_internet = False, None, False
    from pyuvdata.utils import get_lst_for_time, phasing

    table = iers.IERS_A.open(iers.IERS_A_FILE)
    leaps = [leap + offset for leap in leap_times()[-3:] for offset in (-43200, -1, 1)]
    for seconds in [*rng.integers(946684800, 1704067200, 20), *leaps]:  # 2000 to 2023: final values
        t = datetime.fromtimestamp(seconds, UTC)
        when = Time([t])
        (lon, lat), (ra, dec) = place(), place()
        site = EarthLocation.from_geodetic(np.degrees(lon), np.degrees(lat), 100)
        with iers.earth_orientation_table.set(table):
            app_ra, app_dec = phasing.transform_icrs_to_app(
                time_array=when, ra=ra % (2 * np.pi), dec=dec, telescope_loc=site
            )
            angle = phasing.calc_frame_pos_angle(
                time_array=when.jd,
                app_ra=app_ra,
                app_dec=app_dec,
                telescope_loc=site,
                ref_frame="icrs",
                offset_pos=1e-5,
            )
            lst = get_lst_for_time(when.jd, telescope_loc=site)
        yield {
            "finals": str(iers.IERS_A_FILE),
            "time": t.isoformat(),
            "earth": [table.ut1_utc(when)[0].value, *(p[0].value for p in table.pm_xy(when))],
            "site": [x.value for x in site.geocentric],
            "icrs": [ra, dec],
            "apparent": [app_ra[0], app_dec[0], angle[0]],
            "lst": lst[0],
        }


if __name__ == "__main__":
    modes = {"erfa": lambda: map(erfa_case, range(int(sys.argv[2]))), "uvw": uvw_cases, "iers": iers_cases}
    for answer in modes[sys.argv[1]]():
        print(json.dumps(answer))
