#!/usr/bin/env bash
# Boots a Debian system's systemd in namespaces and a control group of its own. What it writes goes
# to FOLDER, and it can change no setting of the machine's kernel.
# usage: boot.sh ROOT FOLDER CGROUP
set -euo pipefail

enter() {
	local lower=$1 folder=$2 root=$2/root device

	mkdir "$root" "$folder/changes" "$folder/work"
	mount -t overlay -o "lowerdir=$lower,upperdir=$folder/changes,workdir=$folder/work" none "$root"
	mount -t proc none "$root/proc"
	mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
	mount -t sysfs -o ro none "$root/sys"
	mount -t cgroup2 none "$root/sys/fs/cgroup"
	mount -t tmpfs -o mode=755 none "$root/dev"
	for device in null zero full random urandom tty; do
		cp -a "/dev/$device" "$root/dev"
	done
	mount --mkdir -t devpts -o newinstance,ptmxmode=666 none "$root/dev/pts"
	ln -s pts/ptmx "$root/dev/ptmx"
	cd "$root"
	pivot_root . mnt
	umount --lazy /mnt
	mount --make-rshared /
	exec env -i container=test setpriv \
		--bounding-set=-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read \
		/lib/systemd/systemd
}

echo 0 >"$3/cgroup.procs"
exec unshare --cgroup --mount --ipc --uts --pid --fork --kill-child \
	bash -euc "$(declare -f enter)"'; enter "$@"' enter "$1" "$2"
