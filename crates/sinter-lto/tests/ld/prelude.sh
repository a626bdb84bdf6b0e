# What every script of a case can use. TARGET, LTO and MODE come from main.rs.
set -Eeuo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR

declare -a CLANG=(clang --target="$TARGET-linux-gnu" -O2)
declare -a LINKER=(-fuse-ld=sinter -Wl,--sinter-require-lto)
case $MODE in
    lld | prepared) LINKER=(-fuse-ld=lld) ;;
    split) LINKER+=(-Wl,--sinter-partition-size=1,--sinter-verify) ;;
esac

# Compile to bitcode, and to machine code.
bitcode() { "${CLANG[@]}" -flto="$LTO" -c "$@"; }
native() { "${CLANG[@]}" -c "$@"; }

# Link C, and C++, with the linker under test.
link() { "${CLANG[@]}" -flto="$LTO" "${LINKER[@]}" "$@"; }
link++() { link --driver-mode=g++ "$@"; }

run() {
    if [ "$TARGET" = "$(uname -m)" ]; then
        LD_LIBRARY_PATH=. "$@"
    else
        "qemu-$TARGET" -L "/usr/$TARGET-linux-gnu" -E LD_LIBRARY_PATH=. "$@"
    fi
}

# has PATTERN and lacks PATTERN check the lines of their input, and show it if they fail.
has() { local text; text=$(cat); grep -aEq -- "$1" <<<"$text" || { echo "no '$1' in: $text" >&2; false; }; }
lacks() { local text; text=$(cat); ! grep -aE -- "$1" <<<"$text" >&2; }

# Runs a command that must exit with status 1, and prints what it says.
fails() { local -i status=0; "$@" 2>&1 || status=$?; [ $status = 1 ]; }

# The dynamic symbols that a file defines.
exports() { llvm-nm --dynamic --defined-only --just-symbol-name "$1" | LC_ALL=C sort; }

# One number from a --sinter-stats file: stat_of FILE NAME.
stat_of() { sed -n "s/^ *\"$2\": \([0-9.e-]*\),\?$/\1/p" "$1" | head -n 1; }

# Runs the shell block under a heading of docs/build-systems.md.
recipe() {
    local text
    text=$(sed -n "/^## $1/,/^\`\`\`$/p" "$DOCS/build-systems.md" | sed '1,/^```sh$/d;$d')
    [ -n "$text" ]
    bash -euc "$text" >&2
}


# Links a training build whose runs go to the folder `runs`, and prints what a function did there.
train() { link -Wl,--sinter-profile-generate=runs "$@"; }
counts() { sinter profile show --function "$1" "${2:-runs}"; }

# Links with that profile, and prints a function as it was optimized: optimized OUTPUT FUNCTION.
guided() { link -Wl,--sinter-profile-use=runs,--save-temps=opt,--sinter-stats=stats.json "$@" 2>/dev/null; }
optimized() {
    local job
    for job in "$1".*.opt.bc; do llvm-dis "$job" -o -; done | awk -v name="@$2[.(]" '
        /^; ModuleID/ { for (at = 0; at < count; at++) print body[at], nodes[prof[at]]; count = 0 }
        /^define/ { inside = $0 ~ name && $0 !~ /specialized/ }
        inside { prof[count] = match($0, /!prof ![0-9]+/) ? substr($0, RSTART + 6, RLENGTH - 6) : ""; body[count++] = $0 }
        /^}/ { inside = 0 }
        /^![0-9]/ { nodes[$1] = $0 }
        END { for (at = 0; at < count; at++) print body[at], nodes[prof[at]] }'
}
