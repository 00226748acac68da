"""Verdicts on whether two routes to a posterior agree."""

from bayeslm.validation.calibration import Calibration, calibrate
from bayeslm.validation.claims import Moments
from bayeslm.validation.report import Report
from bayeslm.validation.risk import bayes_risk
from bayeslm.validation.verdict import validate

__all__ = ["Calibration", "Moments", "Report", "bayes_risk", "calibrate", "validate"]
