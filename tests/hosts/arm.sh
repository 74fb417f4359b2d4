#!/usr/bin/env bash
# Runs the supervisor's tests on Debian's 64-bit Arm kernel, in an emulator. Arguments go to pytest.
# On Debian or Ubuntu it needs: apt-get install qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross cpio
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$PWD/build/arm root=$PWD/build/arm/root
[ $# -gt 0 ] || set -- tests/supervisor/test_calls.py tests/supervisor/test_commands.py

# The guest's packages are downloaded and unpacked, with a package list of their own. Nothing is installed.
if [ ! -e "$work/base.cpio" ]; then
    rm -rf "$work" && mkdir -p "$work"/{lists,cache/archives}/partial "$root"/{proc,dev,tmp,usr/{bin,lib,sbin}}
    for name in bin lib sbin; do ln -s usr/$name "$root/$name"; done
    touch "$work/status"
    apt=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists="$work/lists"
         -o Dir::State::Status="$work/status" -o Dir::Cache="$work/cache" -o Dir::Etc::Parts=/etc/apt/apt.conf.d
         -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1)
    apt-get "${apt[@]}" update || true # a source without Arm packages is no reason to stop
    apt-get "${apt[@]}" install -y --download-only --no-install-recommends bash busybox coreutils dash \
        findutils grep hostname mawk perl-base procps python3-pytest python3-pytest-timeout sed tar util-linux
    for package in "$work"/cache/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root" --exclude ./usr/share/[dlm][oa]*
    done
    kernel=$(apt-cache "${apt[@]}" depends linux-image-cloud-arm64 | awk '/Depends/ { print $2; exit }')
    (cd "$work" && apt-get "${apt[@]}" download "$kernel")
    dpkg-deb --fsys-tarfile "$work"/linux-image*.deb | tar -xO --wildcards './boot/vmlinuz*' >"$work/kernel"
    ln -s mawk "$root/usr/bin/awk"
    echo root:x:0:0::/tmp:/bin/bash >"$root/etc/passwd"
    echo 127.0.0.1 localhost >"$root/etc/hosts"
    python3 -m compileall -qq -s "$root" -p / "$root"/usr/lib/python3* || true # it is of use if the versions agree
    (cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/partial.cpio" && mv "$work"/{partial,base}.cpio
fi

# The client is plain Python, so the guest gets it without the compiled core, and with empty packages around it.
ours=$work/ours && rm -rf "$ours" && mkdir -p "$ours"/src/{chaos/{_core/supervisor/client,_runtime/supervisor,_schedulers},tests,programs}
built=$ours/src/chaos/_core/supervisor
cp chaos/_runtime/supervisor/*.py "$ours/src/chaos/_runtime/supervisor"
cp --parents chaos/_fingerprints.py chaos/_schedulers/{files,hardware,jobs,processes}.py "$ours/src"
"${PYTHON:-python3}" -m pip install --quiet --target "$ours/src" --only-binary :all: --platform manylinux2014_aarch64 \
    --python-version "$(basename "$root"/usr/lib/python3.*/ | cut -c7-)" msgspec
cp _core/supervisor/client/protocol.h "$built/client"
for package in chaos chaos/_core chaos/_runtime; do : >"$ours/src/$package/__init__.py"; done
cp -R tests/supervisor tests/supervised.py "$ours/src/tests"
cc=(aarch64-linux-gnu-gcc -std=gnu11 -O2 -Wall -Wextra -Werror -iquote _core/supervisor)
"${cc[@]}" -fno-stack-protector -static -nostdlib _core/supervisor/commands/stub.c -o "$built/chaos-command"
"${cc[@]}" $(ls _core/supervisor/{.,*,arch/aarch64}/*.c | grep -v stub.c) -o "$built/chaos-supervisor"
for source in tests/supervisor/programs/*.c; do
    aarch64-linux-gnu-gcc -O1 -w -pthread "$source" -o "$ours/src/programs/$(basename "$source" .c)" -lutil
done
cat >"$ours/init" <<END
#!/bin/bash
export PATH=/usr/bin:/usr/sbin CI=true PYTHONPATH=/src:/src/tests CHAOS_SIM_BUILT_CASES=/src/programs
busybox mount -t proc proc /proc; busybox mount -t devtmpfs dev /dev; busybox mount -t tmpfs tmp /tmp
mkdir /dev/pts /dev/shm; busybox mount -t devpts pts /dev/pts; busybox mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd; ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
busybox ip link set lo up; uname -srm; cd /src
setsid -w python3 -m pytest -q -ra --color=no --tb=short --timeout 300 ${*@Q}
echo "pytest ended with \$?"
busybox poweroff -f
END
chmod +x "$ours/init"
(cat "$work/base.cpio" && cd "$ours" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"
qemu-system-aarch64 -machine virt -cpu neoverse-n1 -m 2G -nic none -nographic -no-reboot -kernel "$work/kernel" \
    -initrd "$work/initrd" -append "console=ttyAMA0 quiet panic=-1 mitigations=off" </dev/null | tee "$work/log"
grep -q '^pytest ended with 0' "$work/log"
