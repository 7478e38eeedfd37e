import pytest

from relook.adapters.secrets.passwords import find_passwords
from relook.adapters.secrets.spans import replace_spans

PASSWORD = "Dummy" + "3Value8x"


@pytest.mark.parametrize(
    "template",
    [
        '"Server=x;User Id=sa;Password=%s;"',
        "Pwd=%s;Database=x",
        "<server><password>%s</password></server>",
        "<db:apiKey><![CDATA[%s]]></db:apiKey>",
        "- name: DB_PASSWORD\n  value: %s\n",
        '{"name": "API_TOKEN", "value": "%s"}',
        '<add key="SmtpPassword" value="%s"/>',
        "FROM x\nENV API_TOKEN %s\n",
        "ARG DB_PASSWORD=%s\n",
        "mysql -P3306 -u root -p%s db",
        "mysqldump -u root \\\n  -p'%s' db",
        "sshpass -p %s ssh host",
        "curl -u admin:%s https://x.invalid",
    ],
)
def test_find_passwords_matches_literal_but_not_variable(template):
    content = (template % PASSWORD).encode()
    redacted_content = replace_spans(content, find_passwords(content), lambda _: b"X")
    assert redacted_content.decode() == template % "X"
    assert not list(find_passwords((template % "${VARIABLE}").encode()))


@pytest.mark.parametrize(
    "content",
    [
        b"connect(host=host, password=user_password)",
        b"docker run --name mysql -p3306:3306 image",
        b"ENV MAX_TOKEN 4096",
        b"<token>word</token>",
        b"- name: DB_PASSWORD\n  valueFrom:\n",
        b"ENV TOKEN_FILE token.txt",
        b"mysql -p database && find . -print",
    ],
)
def test_find_passwords_ignores_ordinary_code(content):
    assert not list(find_passwords(content))


@pytest.mark.parametrize("fragment", [b"mysql ", b"<password>", b"name:", b";pwd=", b"ENV "])
def test_find_passwords_terminates_on_pathological_input(fragment):
    """A quadratic search would exceed the suite's timeout."""
    assert not list(find_passwords(fragment * 20_000))
