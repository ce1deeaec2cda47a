"""Nine things that a moved `geo` environment tends to lose.

`SOURCE` defines ``nine_checks()`` in any Python that is given it, such as a cell or an executor.
That returns ``{check: "ok" or the error}``; `ALL_OK` is what it should be.
"""

import inspect


def nine_checks():
    import os
    import subprocess
    import sys
    import tempfile

    def inside_prefix(path):
        return os.path.exists(path) and os.path.realpath(path).startswith(os.path.realpath(sys.prefix) + "/")

    def output(*command):
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def certificates():
        import ssl

        assert ssl.create_default_context().cert_store_stats()["x509_ca"] > 100

    def time_zones():
        import zoneinfo

        assert inside_prefix(zoneinfo.TZPATH[0]), zoneinfo.TZPATH

    def osr():
        from osgeo import osr

        osr.UseExceptions()
        reference = osr.SpatialReference()
        reference.ImportFromEPSG(4326)
        assert reference.GetName() == "WGS 84"

    def geotiff():
        import numpy
        import rasterio

        pixels = numpy.arange(4, dtype="uint8").reshape(1, 2, 2)
        shape = {"count": 1, "height": 2, "width": 2, "dtype": "uint8"}
        where = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 0)}
        with tempfile.TemporaryDirectory() as folder:
            with rasterio.open(f"{folder}/a.tif", "w", driver="GTiff", **shape, **where) as image:
                image.write(pixels)
            with rasterio.open(f"{folder}/a.tif") as image:
                assert image.crs.to_epsg() == 32633 and (image.read() == pixels).all()

    def transform():
        import pyproj

        east, north = pyproj.Transformer.from_crs(4326, 32633, always_xy=True).transform(15, 0)
        assert (round(east), round(north)) == (500_000, 0)

    def gdalinfo():
        assert output("gdalinfo", "--version").startswith("GDAL ")

    def console_script():
        import rasterio

        assert output("rio", "--version").strip() == rasterio.__version__

    def libdir():
        import sysconfig

        assert inside_prefix(sysconfig.get_config_var("LIBDIR")), sysconfig.get_config_var("LIBDIR")

    def scipy_and_sklearn():
        import scipy.linalg
        from sklearn.linear_model import LinearRegression

        assert round(scipy.linalg.det([[1, 2], [3, 4]])) == -2
        assert round(LinearRegression().fit([[1], [2], [3]], [2, 4, 6]).coef_[0]) == 2

    checks = [certificates, time_zones, osr, geotiff, transform]
    checks += [gdalinfo, console_script, libdir, scipy_and_sklearn]
    results = {}
    for check in checks:
        try:
            check()
            results[check.__name__] = "ok"
        except Exception as error:
            results[check.__name__] = repr(error)
    return results


SOURCE = inspect.getsource(nine_checks)
ALL_OK = dict.fromkeys(
    "certificates time_zones osr geotiff transform gdalinfo console_script libdir scipy_and_sklearn".split(),  # noqa: SIM905
    "ok",
)
