"""The APIs of the services that host pull requests: GitHub, GitLab, and Gitea or Forgejo."""
