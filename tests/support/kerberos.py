"""A KDC with a realm of its own, and HDFS and YARN that require it."""

import os
import subprocess
from unittest import mock

import gssapi
from requests_gssapi import HTTPSPNEGOAuth

from .cluster import Cluster
from .daemons import Daemon, free_port, http
from .hadoop_conf import DAEMON_USER
from .lifetime import on_exit, scratch_folder
from .paths import TOOLS

REALM = "SHIPENV.TEST"

_CONFIGURATION = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[kdcdefaults]
kdc_listen = 127.0.0.1:{port}
kdc_tcp_listen = 127.0.0.1:{port}

[realms]
{realm} = {{
    kdc = 127.0.0.1:{port}
    database_name = {root}/principals
    key_stash_file = {root}/stash
}}
"""


class Kdc:
    def __init__(self):
        self.root, port = scratch_folder("kdc"), free_port()
        self.configuration = self.root / "krb5.conf"
        self.configuration.write_text(_CONFIGURATION.format(realm=REALM, port=port, root=self.root))
        self._variables = dict.fromkeys(["KRB5_CONFIG", "KRB5_KDC_PROFILE"], str(self.configuration))
        self._run("sbin/kdb5_util", "create", "-s", "-P", os.urandom(16).hex())
        daemon = Daemon([TOOLS / "sbin/krb5kdc", "-n"], self._variables, self.root / "kdc.log", port).start()
        on_exit(daemon.stop)
        daemon.wait()

    def _run(self, program, *arguments):
        done = subprocess.run(
            [TOOLS / program, *arguments], env=self._variables, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{program} failed: {done.stderr}"

    def add_principal(self, name, keytab):
        self._run("sbin/kadmin.local", "addprinc", "-randkey", name)
        self._run("sbin/kadmin.local", "ktadd", "-k", keytab, name)

    def kinit(self, name, keytab, cache, seconds):
        self._run("bin/kinit", "-k", "-t", keytab, "-c", cache, "-l", f"{seconds}s", name)


class SecuredCluster(Cluster):
    """`env` gives its user a principal, a keytab and a ticket. The user "livy" may impersonate."""

    def _start(self):
        self.kdc = Kdc()
        self._node_keytab = self.root / "daemon-conf/daemons.keytab"
        self._node_keytab.parent.mkdir()
        for name in (DAEMON_USER, "HTTP"):
            self.kdc.add_principal(f"{name}/localhost", self._node_keytab)
        self.kdc.add_principal(DAEMON_USER, self.keytab(DAEMON_USER))

        self.conf_dir.mkdir()
        self._krb5_conf = self.conf_dir / "krb5.conf"
        self._krb5_conf.write_bytes(self.kdc.configuration.read_bytes())
        # Java does not read KRB5_CONFIG.
        self.java_options = [f"-Djava.security.krb5.conf={self._krb5_conf}"]
        super()._start()

    def _site_files(self):
        files = super()._site_files()
        daemon, web = (f"{name}/localhost@{REALM}" for name in (DAEMON_USER, "HTTP"))
        secret = self._node_keytab.with_name("cookie-secret")
        secret.write_text(os.urandom(16).hex())
        files["core-site"] |= {
            "hadoop.security.authentication": "kerberos",
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": web,
            "hadoop.http.authentication.kerberos.keytab": self._node_keytab,
            "hadoop.http.authentication.signature.secret.file": secret,
        }
        files["hdfs-site"] |= {
            "dfs.web.authentication.kerberos.principal": web,
            "dfs.web.authentication.kerberos.keytab": self._node_keytab,
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "authentication",
            "ignore.secure.ports.for.testing": "true",
        }
        for name in ("dfs.namenode", "dfs.datanode"):
            files["hdfs-site"] |= {
                f"{name}.kerberos.principal": daemon,
                f"{name}.keytab.file": self._node_keytab,
            }
        for name in ("yarn.resourcemanager", "yarn.nodemanager"):
            files["yarn-site"] |= {f"{name}.principal": daemon, f"{name}.keytab": self._node_keytab}
        files["yarn-site"]["yarn.nodemanager.admin-env"] += f",JAVA_TOOL_OPTIONS={self.java_options[0]}"
        # With Kerberos, reading a log takes libhadoop, and the NodeManager exits for the lack of it.
        files["yarn-site"]["yarn.log-aggregation-enable"] = "false"
        return files

    def principal(self, user):
        return f"{user}@{REALM}"

    def keytab(self, user):
        return self.kdc.root / f"{user}.keytab"

    def ticket_cache(self, user):
        return self.kdc.root / f"{user}.ticket"

    def kinit(self, user, seconds=3600):
        """Put a new ticket into the user's cache."""
        self.kdc.kinit(user, self.keytab(user), self.ticket_cache(user), seconds)

    def kdestroy(self, user):
        self.ticket_cache(user).unlink()

    def _add_account(self, user, groups=()):
        self.kdc.add_principal(user, self.keytab(user))
        super()._add_account(user, groups)

    def _login(self, user):
        self.kinit(user)
        return {
            "KRB5_CONFIG": str(self._krb5_conf),
            "KRB5CCNAME": f"FILE:{self.ticket_cache(user)}",
            "JAVA_TOOL_OPTIONS": self.java_options[0],
        }

    def _request(self, method, url, user=DAEMON_USER, **options):
        store = {"client_keytab": str(self.keytab(user)), "ccache": f"FILE:{self.kdc.root}/{user}.web"}
        with mock.patch.dict(os.environ, KRB5_CONFIG=str(self._krb5_conf)):
            login = gssapi.Credentials(usage="initiate", store=store)
            auth = HTTPSPNEGOAuth(creds=login, opportunistic_auth=True)
            return http.request(method, url, auth=auth, timeout=120, **options)
