"""Join UVH5 files into a Measurement Set. Arguments: OUT.ms FILE.uvh5..."""

import sys

MISSING_MODULE = 3  # as in ms.go


def main(out: str, paths: list[str]) -> int:
    # With -c, Python looks for modules in the working folder first, and that holds the user's files.
    sys.path[:] = [entry for entry in sys.path if entry]
    try:
        import casacore.tables  # noqa: F401
        from astropy.utils import data, iers

        iers.conf.auto_download = False
        iers.conf.auto_max_age = None
        data.conf.allow_internet = False
        from pyuvdata import UVData
        from pyuvdata.utils.phasing import transform_app_to_icrs
    except ImportError as error:
        print(error, file=sys.stderr)
        return MISSING_MODULE

    try:
        # Naming the axis saves a search for overlaps.
        uv = UVData.from_file(paths, file_type="uvh5", axis="blt")
        # A Measurement Set needs a fixed direction: data without one get that of their first integration.
        if any(centre["cat_type"] != "sidereal" for centre in uv.phase_center_catalog.values()):
            ra, dec = transform_app_to_icrs(
                time_array=uv.time_array[:1],
                app_ra=uv.phase_center_app_ra[:1],
                app_dec=uv.phase_center_app_dec[:1],
                telescope_loc=uv.telescope.location,
            )
            name = uv.phase_center_catalog[uv.phase_center_id_array[0]]["cat_name"]
            uv.phase(ra=ra.item(), dec=dec.item(), cat_name=f"{name}_at_start")
        uv.write_ms(out)
    except (OSError, ValueError, KeyError, RuntimeError, MemoryError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
