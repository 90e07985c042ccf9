import os
import socket

import pytest

from integrations.cluster.connecting.proxies import proxy_for
from integrations.cluster.errors import QueuesightError
from tests.connecting.servers import HOST, version
from tests.fake_proxy import FakeProxy


@pytest.fixture
def proxy(secure):
    with FakeProxy(secure.server_port) as proxy:
        yield proxy


def fault_through(secure, url):
    with pytest.raises(QueuesightError) as caught:
        version(secure.target(proxy_url=url))
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize(("login", "written"), [("", ""), ("ada:p@ss/wörd", "ada:p%40ss%2Fw%C3%B6rd@")])
def test_a_proxy_is_used_and_looks_up_the_host_itself(secure, keys, scheme, login, written):
    os.environ["NO_PROXY"] = "*"  # which is only about the environment's proxies
    with FakeProxy(secure.server_port, keys.serving() if scheme == "https" else None) as proxy:
        proxy.login = login
        version(secure.target(server=f"https://{HOST}:6443", proxy_url=f"{scheme}://{written}{proxy.address}"))

    assert proxy.asked == [f"{HOST}:6443"]
    assert "Proxy-Authorization" not in secure.headers[-1]


@pytest.mark.parametrize(("variable", "scheme"), [("HTTPS_PROXY", ""), ("https_proxy", "socks5://")])
def test_the_environment_may_name_the_proxy(secure, proxy, variable, scheme):
    proxy.login = "ada:hunter2"
    os.environ[variable] = f"{scheme}ada:hunter2@{proxy.address}"
    version(secure.target(server=f"https://{HOST}"))
    assert proxy.asked == [f"{HOST}:443"]


def test_loopback_never_goes_through_the_environments_proxy(secure, proxy):
    os.environ["HTTPS_PROXY"] = proxy.address
    version(secure.target())
    assert proxy.asked == []


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_proxys_fault_is_put_down_to_it_without_its_password(secure, proxy, scheme):
    url = f"{scheme}://ada:hunter2@{proxy.address}"
    proxy.refuses = True
    assert f"the proxy {scheme}://{proxy.address} answered" in fault_through(secure, url)
    proxy.login = "ada:other"
    assert "wants another user name or password" in fault_through(secure, url)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"{scheme}://ada:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot be reached: Connection refused" in fault_through(secure, url)


@pytest.mark.parametrize(
    "url", ["ftp://a:hunter2@p", "http://a:hunter2/x@p", "http://a:1/hunter2@p", "http://[hunter2"]
)
def test_a_wrong_address_is_not_quoted(url):
    with pytest.raises(QueuesightError, match="not the address of a proxy") as caught:
        proxy_for(f"https://{HOST}", url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost", "a.test"),
        ("other.test, A.test", "api.a.test", "ba.test"),
        ("a.test", "a.test", "a.test.b.test"),
        (".a.test", "api.a.test", "a.test"),
        ("*.a.test", "api.a.test", "a.test"),
        ("a.test:443", "a.test", "a.test:6443"),
        ("192.0.2.0/25", "192.0.2.7:6443", "192.0.2.200"),
        ("192.0.2.0/24", "192.0.2.7", "a.test"),
        ("192.0.2.7:6443", "192.0.2.7:6443", "192.0.2.7"),
        ("2001:db8::/64", "[2001:db8::1]:6443", "[2001:db8:1::1]"),
        ("[2001:db8::1]:6443", "[2001:db8:0::1]:6443", "[2001:db8::1]"),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(no_proxy, direct, proxied):
    os.environ.update(HTTPS_PROXY="upper.test:3128", https_proxy="lower.test", no_proxy=no_proxy)
    assert proxy_for(f"https://{direct}") is None
    assert str(proxy_for(f"https://{proxied}")) == "http://upper.test:3128"


def test_each_scheme_has_its_own_variable_and_all_proxy_is_not_one():
    os.environ.update(HTTP_PROXY="plain.test", ALL_PROXY="all.test")
    assert str(proxy_for("http://a.test")) == "http://plain.test:80"
    assert proxy_for("https://a.test") is None
