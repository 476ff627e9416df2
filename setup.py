"""Builds the small native runtime. The kernels themselves are compiled at first use."""

from glob import glob

from pybind11.setup_helpers import Pybind11Extension
from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(include=["lampinn", "lampinn.*"]),
        *find_packages("plugins", include=["lampinn_plugins", "lampinn_plugins.*"]),
        "lampinn.csrc",
    ],
    package_dir={"lampinn.csrc": "csrc", "lampinn_plugins": "plugins/lampinn_plugins"},
    package_data={
        "lampinn": ["py.typed", "__init__.pyi", "**/templates/**/*"],
        "lampinn.csrc": ["common/*", "cpu/*", "cuda/*"],
    },
    ext_modules=[
        Pybind11Extension(
            "lampinn.kernels._runtime",
            ["csrc/runtime/module.cpp"],
            include_dirs=["csrc"],
            depends=sorted(glob("csrc/*/*.h")),  # noqa: PTH207
            cxx_std=17,
            extra_compile_args=["-O3", "-fno-math-errno", "-fno-trapping-math", "-pthread"],
            extra_link_args=["-pthread"],
        )
    ],
)
