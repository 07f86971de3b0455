"""A fitted model as a page and its files. docs/report.md describes both."""

from spikecore.report.exports import save, save_spike
from spikecore.report.findings import Findings
from spikecore.report.page import publish
from spikecore.report.sections import sections

__all__ = ["Findings", "publish", "save", "save_spike", "sections"]
