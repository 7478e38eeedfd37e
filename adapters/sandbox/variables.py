"""Selects the environment variables that a sandboxed command gets.

A secret can have any name, so only the variables that configure a toolchain pass by default.
"""

import fnmatch
import re
from collections.abc import Collection, Mapping

_TOOLCHAIN_VARIABLES = """
    PATH PWD LANG LANGUAGE LC_* TZ TERM COLORTERM NO_COLOR FORCE_COLOR COLUMNS USER LOGNAME SHELL CI
    SOURCE_DATE_EPOCH LD_LIBRARY_PATH DYLD_* LIBRARY_PATH CPATH *_INCLUDE_PATH PKG_CONFIG_* CMAKE_*
    CC CXX AR LD CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS SDKROOT DEVELOPER_DIR MACOSX_* NIX_*
    OPENBLAS_* OMP_* PYTHON* PYENV_* PYTEST_* VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PIP_* UV_*
    POETRY_* NODE_* NPM_CONFIG_* PNPM_HOME YARN_* COREPACK_* NVM_* VOLTA_HOME FNM_* BUN_INSTALL
    CARGO_* RUST* GOROOT GOFLAGS GOOS GOARCH GOPROXY GOPRIVATE GONOSUMDB GOSUMDB GOTOOLCHAIN
    GOEXPERIMENT CGO_* JAVA_* MAVEN_* DOTNET_* GEM_HOME GEM_PATH RBENV_* ASDF_* MISE_* PERL5LIB
    SSL_CERT_* *_CA_BUNDLE GIT_SSL_CAINFO GIT_CONFIG_NOSYSTEM HTTP_PROXY HTTPS_PROXY NO_PROXY
""".split()
# These name directories that the sandbox replaces with its own.
_CACHE_VARIABLES = (
    "*_CACHE *_CACHE_DIR *_CACHE_FOLDER *_STORE_DIR CARGO_HOME CARGO_TARGET_DIR".split()
)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY(?!S$)|SESSION|COOKIE", re.I)
_URL_WITH_LOGIN = re.compile(r"://[^/\s]*@")


def select_variables(variables: Mapping[str, str], passed_names: Collection[str]) -> dict[str, str]:
    """Return the toolchain's `variables`, and those that a pattern in `passed_names` matches."""
    return {
        name: value
        for name, value in variables.items()
        if _is_matched(name, passed_names) or _is_toolchain_variable(name, value)
    }


def may_contain_credential(name: str, value: str) -> bool:
    """Return whether a setting that is otherwise harmless could contain a credential."""
    return bool(_SECRET_NAME.search(name) or _URL_WITH_LOGIN.search(value))


def _is_toolchain_variable(name: str, value: str) -> bool:
    name = name.upper()  # As in `https_proxy` and `npm_config_registry`.
    is_listed = _is_matched(name, _TOOLCHAIN_VARIABLES) and not _is_matched(name, _CACHE_VARIABLES)
    return is_listed and not may_contain_credential(name, value)


def _is_matched(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
