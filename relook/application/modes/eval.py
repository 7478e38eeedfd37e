"""Starts a run of `eval`, in a workspace that has the cases' trees and none of their history."""

from pathlib import Path
from typing import Annotated

from pathspec import GitIgnoreSpec
from pydantic import BeforeValidator, Field, StrictInt

from relook.adapters.git import case_repository
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.adapters.git.target import Target, TargetKind, pin_head
from relook.adapters.git.workspace import Workspace
from relook.application.client_context import ClientContext
from relook.application.evaluation import file_cases
from relook.application.multi_reviewer_request import (
    MultiReviewerOptions,
    MultiReviewerRequest,
    convert_to_tuple,
)
from relook.application.options import AbsolutePath, TextOrPath
from relook.application.settings import RepositoryConfig
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.roles import ProviderSelection
from relook.workflows.findings.model import Severity
from relook.workflows.modes.eval.config import JUDGE, MAX_CASE_COUNT, Case, EvalRunConfig
from relook.workflows.modes.eval.history import MAX_SEARCHED_COMMIT_COUNT, HistoryMiner
from relook.workflows.modes.eval.mode import MODE

HISTORY_SOURCE = "history"
DEFAULT_FIX_COUNT = 20


def _convert_sources(value: object) -> object:
    return (value,) if isinstance(value, Path) else convert_to_tuple(value)


class EvalOptions(MultiReviewerOptions):
    # "history", or one or more case files.
    sources: Annotated[tuple[TextOrPath, ...], BeforeValidator(_convert_sources)] = ()
    limit: Annotated[StrictInt, Field(ge=1, le=MAX_CASE_COUNT)] | None = None
    controls: Annotated[StrictInt, Field(ge=0)] | None = None
    cases: Annotated[tuple[str, ...], BeforeValidator(convert_to_tuple)] = ()  # Patterns for ids.
    repositories: AbsolutePath | None = None
    judge: str | None = None
    judge_model: str | None = None
    min_severity: Severity = Severity.MINOR

    @property
    def is_history(self) -> bool:
        return HISTORY_SOURCE in self.sources


class EvalRequest(MultiReviewerRequest[EvalRunConfig, EvalOptions]):
    mode = MODE
    options_type = EvalOptions

    def __init__(self, context: ClientContext, options: EvalOptions, staging_path: Path) -> None:
        _validate_options(options)
        directory = context.working_directory
        # The repository's HEAD only supplies the settings, such as the reviewers and budgets.
        if options.is_history or find_repository_root(directory):
            target = replace_fields(pin_head(staging_path, directory), notes=())
        else:
            workspace = case_repository.create_source_workspace(staging_path, None)
            target = _create_empty_target(workspace, directory, "", "files")
        super().__init__(context, options, staging_path, target)
        self.selections[JUDGE] = ProviderSelection(options.judge, options.judge_model)
        reviewer_count = self.register_reviewers()
        self._credits: list[str] = []
        cases = self._read_history() if options.is_history else self._read_files()

        self.workspace = _create_case_workspace(cases, staging_path / "cases")
        label = ", ".join(Path(source).name for source in options.sources)
        self.target = _create_empty_target(self.workspace, self.repository, label, target.kind)
        self.config = self.build_config(
            cases=[self._add_settings(case) for _, case in cases],
            credits=self._credits,
            min_severity=options.min_severity,
            reviewer_count=reviewer_count,
            checks=(),
            setup=None,
            exclude=(),
            rules=(),
            dismissed_claims={},  # They describe later code, and prompts would show them.
        )

    def _read_history(self) -> list[tuple[Workspace, Case]]:
        fix_count = self.options.limit or DEFAULT_FIX_COUNT
        control_count = self.options.controls
        if control_count is None:
            control_count = (fix_count + 1) // 2
        if fix_count + min(control_count, fix_count) > MAX_CASE_COUNT:
            raise InvalidRequestError(
                f"{fix_count} fixes and {control_count} controls exceed the limit of"
                f" {MAX_CASE_COUNT} cases; lower --limit or --controls",
                code="too-many-cases",
            )
        is_excluded = GitIgnoreSpec.from_lines(self.settings.exclude).match_file
        miner = HistoryMiner(self.workspace, self.target.head, is_excluded)
        if not (cases := list(miner.iter_cases(fix_count, control_count))):
            is_shallow = Repository(self.repository).is_shallow()
            advice = "run `git fetch --unshallow`" if is_shallow else "write a case file"
            raise InvalidRequestError(
                f"none of the last {MAX_SEARCHED_COMMIT_COUNT:,} commits is a small bug fix;"
                f" {advice}",
                code="no-cases",
            )
        return [(self.workspace, case) for case in cases]

    def _read_files(self) -> list[tuple[Workspace, Case]]:
        options = self.options
        paths = [self.context.working_directory / source for source in options.sources]
        specs = file_cases.select_case_specs(paths, options.cases, options.limit)
        self._credits = list(dict.fromkeys(spec.credit for spec in specs if spec.credit))
        roots = [
            file_cases.locate_repository(spec, self.repository, options.repositories)
            for spec in specs
        ]
        workspaces = {
            root: case_repository.create_source_workspace(
                self.workspace.directory / f"source-{index}", Repository(root)
            )
            for index, root in enumerate(dict.fromkeys(roots))
        }
        return [
            (workspaces[root], file_cases.pin_case(spec, Repository(root), workspaces[root]))
            for spec, root in zip(specs, roots, strict=True)
        ]

    def _add_settings(self, case: Case) -> Case:
        """Read the repository's rules from the case's base: a later one may describe the defect."""
        target = replace_fields(self.target, config_commit=case.base)
        repository_settings = RepositoryConfig(self.workspace, target).parse_settings()
        settings = self.user_config.merge_overrides(repository_settings)
        return replace_fields(case, rules=settings.rules, exclude=settings.exclude)


REQUEST_TYPE = EvalRequest


def _validate_options(options: EvalOptions) -> None:
    if not options.sources:
        raise InvalidRequestError("name `history`, or a case file", code="missing-option")
    if options.judge_model and not options.judge:
        raise InvalidRequestError("--judge-model needs --judge", code="missing-option")
    if options.is_history and (len(options.sources) > 1 or options.cases or options.repositories):
        raise InvalidRequestError(
            "`history` cannot be combined with a case file, --case or --repositories",
            code="conflicting-options",
        )
    if not options.is_history and options.controls is not None:
        raise InvalidRequestError(
            "--controls applies only to `history`; in a file, a case without labels is a control",
            code="conflicting-options",
        )


def _create_case_workspace(cases: list[tuple[Workspace, Case]], directory: Path) -> Workspace:
    """Return a new workspace at `directory` with only the commits of `cases`."""
    if len({len(case.head) for _, case in cases}) > 1:
        raise InvalidRequestError(
            "the cases mix SHA-1 and SHA-256 repositories; evaluate them in separate runs",
            code="case-unavailable",
        )
    sources = list(dict.fromkeys(source for source, _ in cases))
    workspace = case_repository.create_empty_workspace(directory, sources[0])
    for source in sources:
        heads = [case.head for owner, case in cases if owner is source]
        case_repository.copy_commits(source, workspace, heads)
    return workspace


def _create_empty_target(workspace: Workspace, root: Path, label: str, kind: TargetKind) -> Target:
    tree = case_repository.write_empty_tree(workspace)
    commit = workspace.create_commit(tree, None, "Empty", 0)
    return Target(
        kind=kind,
        root=str(root),
        label=label,
        base=commit,
        head=commit,
        base_tree=tree,
        head_tree=tree,
        config_commit=None,
        skipped={},
        notes=(),
    )
