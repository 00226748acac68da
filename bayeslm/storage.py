"""A posterior as one netCDF file: arrays and a JSON header, with no pickle. docs/results.md gives the format."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeslm import fitting
from bayeslm.declaration import Data, Declaration, Membership, Observation, Rows
from bayeslm.declaration.data import GAUSSIAN, Absent
from bayeslm.distributions import PRIORS, Prior, Truncated
from bayeslm.errors import DataError, ModelError
from bayeslm.families import CATEGORICAL, FAMILIES, Family
from bayeslm.frames.array_readers import LabelReader, MatrixReader, ScalarReader
from bayeslm.frames.labels import plain
from bayeslm.frames.reader import Given, Reader
from bayeslm.links import LINKS, Link
from bayeslm.numerics import Array
from bayeslm.numerics.linalg import Summary
from bayeslm.posterior import Posterior
from bayeslm.prepare.defaults import Defaults
from bayeslm.prepare.resolve import resolve
from bayeslm.results import export
from bayeslm.sampling.sampled import LaplaceApproximation, Sampled

FORMAT_VERSION = 2  # format 1 lacks the header's "defaults" and "places", and the prior DefaultStudentT
_FAMILIES = FAMILIES | {CATEGORICAL.name: CATEGORICAL}
_ARRAY_READERS = {"matrix": MatrixReader, "scalar": ScalarReader, "labels": LabelReader}


def save(posterior: Posterior, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    declaration, arrays = posterior._result.declaration, list[Array]()

    def stow(array: Any) -> dict[str, Any]:
        if not isinstance(array, np.ndarray):
            return array.item()
        arrays.append(array)
        return {"$array": len(arrays) - 1, "shape": array.shape, "fortran": bool(np.isfortran(array))}

    header = json.dumps(_header(posterior), default=stow).encode()
    stored = {"header": np.frombuffer(header, np.uint8)} | {
        f"array_{i}": a.ravel("F" if np.isfortran(a) else "C") for i, a in enumerate(arrays) if a.size
    }
    chains = posterior._chains()
    groups = {
        "/": xr.Dataset(attrs={"bayeslm_format": FORMAT_VERSION, "bayeslm_sha256": _digest(stored, chains)}),
        "posterior": export.parameters(declaration, chains),
        "bayeslm": xr.Dataset({name: (f"{name}_entry", values) for name, values in stored.items()}),
    }
    # HDF5 writes to memory only: it answers a failed write to disk by crashing the process.
    _replace_file(path, xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"))


def _replace_file(path: str | os.PathLike[str], content: memoryview) -> None:
    """Write under another name and move into place, so that a failure leaves any old file whole."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {target.parent} does not exist.")
    scratch = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        scratch.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        with scratch.open("wb") as written:
            written.write(content)
            written.flush()
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def load(
    path: str | os.PathLike[str],
    *,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    family: Family | None = None,
    link: Link | None = None,
) -> Posterior:
    """Read what `Posterior.save` wrote. It predicts and updates as the saved one did.

    A file holds no code, so a model that used `functions`, or a `family` or `link` of your own, needs them again.

    >>> import tempfile, bayeslm as blm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     blm.beta_bernoulli([1, 1, 0]).fit().save(f"{folder}/coin.nc")
    ...     float(blm.load(f"{folder}/coin.nc").mean["p"])
    0.6
    """
    tree = export.read_netcdf(path)
    if (version := tree.attrs.get("bayeslm_format")) is None:
        raise DataError(f"{path} is a netCDF file, but Posterior.save did not write it. Open it with ArviZ or xarray.")
    if not any(np.array_equal(version, known) for known in range(1, FORMAT_VERSION + 1)):
        raise DataError(
            f"{path} has format version {version}; this bayeslm reads up to {FORMAT_VERSION}. Upgrade bayeslm."
        )
    try:
        stored = {str(name): values.to_numpy() for name, values in tree["bayeslm"].data_vars.items()}

        def fetch(entry: dict[str, Any]) -> Any:
            if not isinstance(entry.get("$array"), int) or set(entry) != {"$array", "shape", "fortran"}:
                return entry
            flat = stored.get(f"array_{entry['$array']}", np.empty(0))
            return flat.reshape(entry["shape"], order="F" if entry["fortran"] else "C")

        header = json.loads(stored["header"].tobytes(), object_hook=fetch)
        declaration, reader = _declaration(header, functions or {}, family, link)
        chains = export.chains_of(declaration, tree)
        if tree.attrs["bayeslm_sha256"] != _digest(stored, chains):
            raise ValueError("its checksum does not match")
        if rule := fitting.exact_rule(declaration, header["method"]):
            return Posterior(rule(declaration), reader, header["seed"], header["draws"])
        kind = {"mcmc": Sampled, "laplace": LaplaceApproximation}[header["method"]]
        return Posterior(
            kind(declaration, chains, header["sampler"], header["seed"]), reader, header["seed"], header["draws"]
        )
    except ModelError:
        raise
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise DataError(f"{path} is damaged ({error}). Restore it from a copy, or fit and save again.") from None


def _digest(stored: Mapping[str, Array], chains: Array) -> str:
    digest = hashlib.sha256()
    for array in (*(stored[name] for name in sorted(stored)), chains):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _header(posterior: Posterior) -> dict[str, Any]:
    declaration, observation = posterior._result.declaration, posterior._result.declaration.observation
    summary = declaration.data.statistics.get(GAUSSIAN)
    return {
        "method": posterior.method,
        "sampler": getattr(posterior._result, "sampler", None),
        "seed": posterior._seed,
        "draws": posterior._size,
        "family": {
            "name": observation.family.name,
            "own": type(observation.family) is not type(_FAMILIES.get(observation.family.name)),
        },
        "link": {
            "name": observation.link.name,
            "own": type(observation.link) is not type(LINKS.get(observation.link.name)),
        },
        "fixed": observation.fixed,
        "censored": observation.censored,
        "variable": declaration.variable,
        "response": declaration.response,
        "coefficients": declaration.coefficients,
        "priors": {key: _prior_entry(prior) for key, prior in declaration.stated_priors().items()},
        "defaults": sorted(declaration.priors.defaults),
        "places": {key: block.columns.tolist() for key, block in declaration.priors.terms.items()},
        "reader": _reader_entry(posterior._reader),
        "rows": _rows_entry(declaration.data.rows("")) if declaration.data.in_memory else None,
        "summary": summary and [summary.shift, summary.triangle, summary.count, summary.log_precision],
    }


def _declaration(
    header: dict[str, Any], functions: Mapping[str, Any], family: Family | None, link: Link | None
) -> tuple[Declaration, Reader]:
    def part(kind: str, registry: Mapping[str, Any], given: Any) -> Any:
        entry = header[kind]
        if entry["own"] and getattr(given, "name", None) != entry["name"]:
            raise ModelError(
                f"This model has its own {kind}, {entry['name']!r}. Pass it again: load(path, {kind}=...)."
            )
        return given if entry["own"] else registry[entry["name"]]

    observation = Observation(
        part("family", _FAMILIES, family), part("link", LINKS, link), header["fixed"], header["censored"]
    )
    reader = _reader(header["reader"], observation, functions)
    if list(reader.coefficients) != header["coefficients"]:
        raise ValueError("its formula does not give its coefficients")
    statistics = {GAUSSIAN: Summary(*header["summary"])} if header["summary"] else {}
    data = Data([_rows(header["rows"]) if header["rows"] else Absent()], statistics)
    stated = {key: PRIORS[entry["kind"]](**entry["parameters"]) for key, entry in header["priors"].items()}
    if observation.is_categorical:
        stated = {"beta": stated["p"]}
    places = reader.terms | header.get("places", {})
    priors = resolve(stated, places, reader.groups, Defaults(observation, data, reader.coefficients))
    priors = replace(priors, defaults=priors.defaults | set(header.get("defaults", ())))
    return Declaration(
        observation, data, priors, reader.coefficients, reader.groups, header["variable"], header["response"]
    ), reader


def _prior_entry(prior: Prior) -> dict[str, Any]:
    prior = prior.prior if isinstance(prior, Truncated) else prior
    if PRIORS.get(type(prior).__name__) is not type(prior):
        raise ModelError(f"{prior} is not one of bayeslm's priors, so a file cannot name it. Use pickle instead.")
    return {"kind": type(prior).__name__, "parameters": prior.parameters}


def _reader_entry(reader: Any) -> dict[str, Any]:
    entry = {name: getattr(reader, name) for name in ("dropna", "success", "failure", "skipped")}
    entry["options"] = {name: None if isinstance(value, Given) else value for name, value in reader.options.items()}
    for kind, array_reader in _ARRAY_READERS.items():
        if type(reader) is array_reader:
            own = {"headers": reader.headers} if kind == "matrix" else {"column": reader.column}
            return entry | {"kind": kind, "names": reader.names} | own
    formula = {"text": reader.formula.text, "dot": reader.formula.rest, "functions": sorted(reader.functions)}
    return entry | {"kind": "formula", "formula": formula, "states": reader.states, "levels": reader.levels}


def _reader(entry: dict[str, Any], observation: Observation, functions: Mapping[str, Any]) -> Reader:
    common: dict[str, Any] = {name: entry[name] for name in ("dropna", "success", "failure", "skipped")} | {
        "observation": observation
    }
    common["options"] = {name: Given() if value is None else value for name, value in entry["options"].items()}
    if entry["kind"] != "formula":
        reader = _ARRAY_READERS[entry["kind"]](**common, names=tuple(entry["names"]))
        if isinstance(reader, MatrixReader):
            return replace(reader, headers=entry["headers"] and tuple(entry["headers"]))
        return replace(reader, column=entry["column"])

    from bayeslm.frames.formula_parser import parse
    from bayeslm.frames.formula_reader import FormulaReader

    stored = entry["formula"]
    if missing := [name for name in stored["functions"] if name not in functions]:
        raise ModelError(f"This model's formula calls {missing[0]!r}. Pass it again: load(path, functions={{...}}).")
    own = {name: functions[name] for name in stored["functions"]}
    levels = {name: tuple(labels) for name, labels in entry["levels"].items()}
    return FormulaReader(
        **common,
        formula=parse(stored["text"], stored["dot"], own),
        functions=own,
        states=entry["states"],
        levels=levels,
    )


def _rows_entry(rows: Rows) -> dict[str, Any]:
    index = rows.labels
    return {
        "X": rows.X,
        "y": rows.y,
        "options": rows.options,
        "groups": [list(group) for group in rows.groups],
        "noise_cov": rows.noise_cov,
        "source": {name: _values_entry(values) for name, values in rows.source.items()},
        "index": None
        if index is None
        else [
            [None if name is None else plain(name), _values_entry(index.get_level_values(i))]
            for i, name in enumerate(index.names)
        ],
    }


def _rows(entry: dict[str, Any]) -> Rows:
    levels = [_values(values).rename(name) for name, values in entry["index"] or ()]
    labels = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0] if levels else None
    source = {name: _values(values).to_numpy() for name, values in entry["source"].items()}
    groups = tuple(Membership(*group) for group in entry["groups"])
    return Rows(entry["X"], entry["y"], entry["options"], groups, entry["noise_cov"], labels, source)


def _values_entry(values: Any) -> dict[str, Any]:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fi":
        return {"numbers": np.asarray(values)}
    codes, found = pd.factorize(values)
    timed = values.dtype.kind in "Mm" or isinstance(values.dtype, pd.PeriodDtype)
    return {"codes": codes, "labels": [plain(label) for label in found], "time": str(values.dtype) if timed else None}


def _values(entry: dict[str, Any]) -> pd.Index:
    if "numbers" in entry:
        return pd.Index(entry["numbers"])
    return pd.Index(entry["labels"] + [None] * (-1 in entry["codes"]), dtype=entry["time"])[entry["codes"]]
