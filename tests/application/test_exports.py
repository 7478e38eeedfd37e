import subprocess
import sys

import relook

PUBLIC_NAMES = """
    AmendmentResult AttemptLog BudgetStatus CacheInfo Client Code ConfigProposal DetachedDriver
    Dismissal DriverControl FindingStatus ForegroundDriver InfrastructureError InvalidRequestError
    Message MessageKind ModelStatistics PendingQuestion PluginCheck PostingResult
    ProgressSnapshot ProviderCheck
    RateLimitStatus RelookError Report ReportedFinding RunHandle RunPreview RunStatus RunSummary
    Severity SkillInstallation Spend Statistics Status WaitTimeoutError WorkerStatus
""".split()


def test_package_exports_exactly_the_public_names():
    assert relook.__all__ == PUBLIC_NAMES
    assert [getattr(relook, name).__name__ for name in PUBLIC_NAMES] == PUBLIC_NAMES
    classes = {name for name, value in vars(relook).items() if isinstance(value, type)}
    assert classes == set(PUBLIC_NAMES)


def test_exported_exceptions_derive_from_relook_error():
    exported_types = [getattr(relook, name) for name in relook.__all__]
    error_types = [exported for exported in exported_types if issubclass(exported, Exception)]
    assert len(error_types) == 4
    assert all(issubclass(error_type, relook.RelookError) for error_type in error_types)


def test_package_import_loads_no_other_module():
    program = (
        "import sys; before = set(sys.modules); import relook; print(*set(sys.modules) - before)"
    )
    output = subprocess.check_output([sys.executable, "-P", "-c", program], text=True)
    assert output.split() == ["relook"]
