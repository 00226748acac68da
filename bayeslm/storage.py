"""A posterior as one netCDF file: arrays and a JSON header, with no pickle. docs/results.md gives the format."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayeslm import fitting
from bayeslm.contract import ModelResult, Rule
from bayeslm.declaration import COLUMNS, Data, Declaration, Dense, Design, Indexed, Observation, Rows
from bayeslm.declaration.data import GAUSSIAN, Absent
from bayeslm.distributions import PRIORS, Dirichlet, Prior, Truncated
from bayeslm.errors import DataError, ModelError
from bayeslm.families import CATEGORICAL, FAMILIES, Family
from bayeslm.frames.array_readers import LabelReader, MatrixReader, ScalarReader
from bayeslm.frames.labels import plain
from bayeslm.frames.reader import Given, Reader
from bayeslm.links import LINKS, Link
from bayeslm.numerics import Array
from bayeslm.numerics.linalg import Summary
from bayeslm.prepare.defaults import Defaults
from bayeslm.prepare.resolve import of_labels, resolve
from bayeslm.results import export
from bayeslm.sampling.sampled import LaplaceApproximation, Sampled

FORMAT_VERSION = 2  # format 1 lacks the header's "defaults" and "places", and the prior DefaultStudentT
_FAMILIES = FAMILIES | {CATEGORICAL.name: CATEGORICAL}


type Json = dict[str, Any]  # a part of the header, with arrays in the place of their references


class Saved(NamedTuple):
    result: ModelResult
    reader: Reader
    seed: int
    draws: int


def save(posterior: Saved, chains: Array, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    declaration, arrays = posterior.result.declaration, list[Array]()

    def stow(array: Array | np.generic) -> Json:
        if not isinstance(array, np.ndarray):
            return array.item()
        arrays.append(array)
        return {"$array": len(arrays) - 1, "shape": array.shape, "fortran": bool(np.isfortran(array))}

    header = json.dumps(_header(posterior), default=stow).encode()
    stored = {"header": np.frombuffer(header, np.uint8)} | {
        f"array_{i}": a.ravel("F" if np.isfortran(a) else "C") for i, a in enumerate(arrays) if a.size
    }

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


def read(
    path: str | os.PathLike[str],
    functions: Mapping[str, Callable[..., object]],
    family: Family | None,
    link: Link | None,
) -> Saved:
    tree = export.read_netcdf(path)
    if (version := tree.attrs.get("bayeslm_format")) is None:
        raise DataError(f"{path} is a netCDF file, but Posterior.save did not write it. Open it with ArviZ or xarray.")
    if not any(np.array_equal(version, known) for known in range(1, FORMAT_VERSION + 1)):
        raise DataError(
            f"{path} has format version {version}; this bayeslm reads up to {FORMAT_VERSION}. Upgrade bayeslm."
        )
    try:
        stored = {str(name): values.to_numpy() for name, values in tree["bayeslm"].data_vars.items()}

        def fetch(entry: Json) -> Any:
            if not isinstance(entry.get("$array"), int) or set(entry) != {"$array", "shape", "fortran"}:
                return entry
            flat = stored.get(f"array_{entry['$array']}", np.empty(0))
            return flat.reshape(entry["shape"], order="F" if entry["fortran"] else "C")

        header = json.loads(stored["header"].tobytes(), object_hook=fetch)
        declaration, reader = _declaration(header, functions, family, link)
        chains = export.chains_of(declaration, tree)
        if tree.attrs["bayeslm_sha256"] != _digest(stored, chains):
            raise ValueError("its checksum does not match")
        if rule := fitting.exact_rule(declaration, header["method"]):
            return Saved(rule(declaration), reader, header["seed"], header["draws"])
        kind = {"mcmc": Sampled, "laplace": LaplaceApproximation}[header["method"]]
        return Saved(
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


def _header(posterior: Saved) -> Json:
    declaration, observation = posterior.result.declaration, posterior.result.declaration.observation
    summary = declaration.data.statistics.get(GAUSSIAN)
    return {
        "method": posterior.result.method,
        "sampler": posterior.result.sampler,
        "seed": posterior.seed,
        "draws": posterior.draws,
        "family": {
            "name": observation.family.name,
            "own": type(observation.family) is not type(_FAMILIES.get(observation.family.name)),
        },
        "link": {
            "name": observation.link.name,
            "own": type(observation.link) is not type(LINKS.get(observation.link.name)),
        },
        "fixed": observation.known,
        "censored": observation.censored,
        "variable": declaration.location.name,
        "response": declaration.response,
        "coefficients": declaration.coefficients,
        "priors": {key: _prior_entry(prior) for key, prior in declaration.stated_priors().items()},
        "defaults": sorted(declaration.defaults),
        "places": {
            key: block.columns.tolist()
            for each in declaration.predictors.values()
            for key, block in each.fixed.prior.terms.items()
        },
        "reader": _reader_entry(posterior.reader),
        "rows": _rows_entry(declaration.data.rows("")) if declaration.data.in_memory else None,
        "totals": None if declaration.data.in_memory else declaration.data.statistics.get(Rule.statistic_name),
        "summary": summary and [summary.shift, summary.triangle, summary.count, summary.log_precision],
    }


def _declaration(
    header: Json, functions: Mapping[str, Callable[..., object]], family: Family | None, link: Link | None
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
    if header.get("totals") is not None:
        statistics[Rule.statistic_name] = header["totals"]
    data = Data([_rows(header["rows"], reader) if header["rows"] else Absent()], statistics)
    stated = {key: PRIORS[entry["kind"]](**entry["parameters"]) for key, entry in header["priors"].items()}
    defaults = set(header.get("defaults", ()))
    if observation.family is CATEGORICAL:
        declaration = of_labels(reader.location, Dirichlet(stated["p"].parameters["a"]), data)
        defaults = {"p"} if defaults else set()  # which earlier files call "beta"
    else:
        places = reader.terms | header.get("places", {})
        unstated = Defaults(observation, data, reader.coefficients)
        declaration = resolve(stated, reader.location, places, reader.scaled_terms, unstated, header["response"])
    return replace(declaration, defaults=declaration.defaults | defaults), reader


def _prior_entry(prior: Prior) -> Json:
    prior = prior.prior if isinstance(prior, Truncated) else prior
    if PRIORS.get(type(prior).__name__) is not type(prior):
        raise ModelError(f"{prior} is not one of bayeslm's priors, so a file cannot name it. Use pickle instead.")
    return {"kind": type(prior).__name__, "parameters": prior.parameters}


def _reader_entry(reader: Reader) -> Json:
    options = {name: None if isinstance(value, Given) else value for name, value in reader.options.items()}
    outcomes = {"success": reader.success, "failure": reader.failure}
    return {"dropna": reader.dropna, **outcomes, "skipped": reader.skipped, "options": options, **reader.saved()}


def _reader(entry: Json, observation: Observation, functions: Mapping[str, Callable[..., object]]) -> Reader:
    common: Json = {name: entry[name] for name in ("dropna", "success", "failure", "skipped")} | {
        "observation": observation
    }
    common["options"] = {name: Given() if value is None else value for name, value in entry["options"].items()}
    if entry["kind"] == "matrix":
        headers = entry["headers"] and tuple(entry["headers"])
        return MatrixReader(**common, names=tuple(entry["names"]), headers=headers)
    if entry["kind"] != "formula":
        kind = {"scalar": ScalarReader, "labels": LabelReader}[entry["kind"]]
        return kind(**common, names=tuple(entry["names"]), column=entry["column"])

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


def _rows_entry(rows: Rows) -> Json:
    index = rows.labels
    return {
        "X": rows.X,
        "y": rows.y,
        "options": rows.options,
        "groups": [[group.level, group.values] for group in rows.groups],
        "noise_cov": rows.noise_cov,
        "source": {name: _values_entry(values) for name, values in rows.source.items()},
        "index": None
        if index is None
        else [
            [None if name is None else plain(name), _values_entry(index.get_level_values(i))]
            for i, name in enumerate(index.names)
        ],
    }


def _rows(entry: Json, reader: Reader) -> Rows:
    levels = [_values(values).rename(name) for name, values in entry["index"] or ()]
    labels = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0] if levels else None
    source = {name: _values(values).to_numpy() for name, values in entry["source"].items()}
    designs: dict[str, Design] = {COLUMNS: Dense(entry["X"])}
    designs |= {term.name: Indexed(*group) for term, group in zip(reader.scaled_terms, entry["groups"], strict=True)}
    return Rows(designs, entry["y"], entry["options"], entry["noise_cov"], labels, source)


def _values_entry(values: Array | pd.Index) -> Json:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fi":
        return {"numbers": np.asarray(values)}
    codes, found = pd.factorize(values)
    timed = values.dtype.kind in "Mm" or isinstance(values.dtype, pd.PeriodDtype)
    return {"codes": codes, "labels": [plain(label) for label in found], "time": str(values.dtype) if timed else None}


def _values(entry: Json) -> pd.Index:
    if "numbers" in entry:
        return pd.Index(entry["numbers"])
    return pd.Index(entry["labels"] + [None] * (-1 in entry["codes"]), dtype=entry["time"])[entry["codes"]]
