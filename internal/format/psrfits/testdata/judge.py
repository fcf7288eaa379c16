"""Compares a PSRFITS file with the float32 filterbank that it came from. Usage: FITS FILTERBANK COMPONENTS"""
import sys
from pathlib import Path

import numpy as np
from astropy.io import fits

pols = int(sys.argv[3])
want = np.frombuffer(Path(sys.argv[2]).read_bytes().partition(b"HEADER_END")[2], "<f4").reshape(-1, pols, 16)
with fits.open(sys.argv[1]) as hdus:
    hdus.verify("exception")
    h, table, rows = hdus[0].header, hdus["SUBINT"].header, hdus["SUBINT"].data
    assert (h["STT_IMJD"], h["STT_SMJD"], h["STT_OFFS"]) == (60369, 43201, 0.123456789)
    assert (h["RA"], h["DEC"], h["TELESCOP"]) == ("08:13:36.00000", "-00:24:00.00000", "LOFAR")
    assert h["SRC_NAME"] == "%C3%A9" + "'" * 31, h["SRC_NAME"]
    assert (table["NSBLK"], table["NSTOT"], table["NPOL"], table["TBIN"]) == (1024, 2500, pols, 0.01)
    assert np.allclose(rows["OFFS_SUB"], [5.12, 15.36, 25.6])
    assert np.allclose(rows["DAT_FREQ"], 101.3 - 0.1 * np.arange(16))
    assert np.array_equal(rows["DAT_WTS"], np.repeat([[1, 0, 1, 1], [1, 0, 1, 0], [1, 0, 1, 1]], 4, axis=1))
    scale, offset = (rows[key].reshape(3, 1, pols, 16).astype(float) for key in ("DAT_SCL", "DAT_OFFS"))
    got = (rows["DATA"].reshape(3, 1024, pols, 16) * scale + offset).reshape(-1, pols, 16)
    # Half a step of a range of 9 sigma in 255.
    assert np.abs(got[:2500] - want).max() < 0.018
    assert np.abs(got[2500:] - want[2048:].mean(0, dtype=float)).max() < 0.018
