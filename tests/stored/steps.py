"""User actions as JSON data, so that an archive can store those that continue its run."""

RUN = "../run"  # The run directory, relative to the repository in which commands run.


def make_command_step(*arguments, exit_code=0):
    return {"relook": list(arguments), "exit_code": exit_code}


def make_commit_step(files):
    return {"commit": files}


def run_steps(project, steps):
    for step in steps:
        if "commit" in step:
            project.commit_files(step["commit"])
        else:
            project.run_relook(*step["relook"], expect=step["exit_code"])
