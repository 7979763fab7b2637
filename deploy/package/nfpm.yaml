# scripts/package fills in the variables, and runs nfpm in the staged tree.
name: navra
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
arch: ${PACKAGE_ARCH}
section: devel
maintainer: The navrad authors <navrad@localhost>
license: Apache-2.0
description: |-
  Gives coding tasks to sandboxed agents, and checks their work
  navrad runs each agent in a rootless Podman container, within a budget, and
  returns a patch that passed your tests. After installing it, run: sudo navrad setup

scripts:
  postinstall: package/postinstall
  preremove: package/preremove
  postremove: package/postremove

contents:
  - {src: usr/bin/*, dst: /usr/bin/}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: usr/lib/systemd/user/*, dst: /usr/lib/systemd/user/}
  - {src: usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: usr/share/navra, dst: /usr/share/navra, type: tree}
  - {src: usr/share/doc/navra, dst: /usr/share/doc/navra, type: tree}

overrides:
  deb:
    depends: [podman (>= 4.3), uidmap, passwd, systemd, libpam-systemd, dbus-user-session, ca-certificates]
  rpm:
    depends: [podman >= 4.3, shadow-utils, systemd, systemd-pam, ca-certificates]
