"""What an audit works out beside its scores. Each analysis takes results, and returns tables and caveats."""

from auditkit.analyses.result import Analysis, AnalysisResult

__all__ = ["Analysis", "AnalysisResult"]
