//! The files of the C and C++ libraries, which derive from none of a program's own classes.

const STEMS: [&[u8]; 29] = [
    b"Scrt1",
    b"crt1",
    b"crtbegin",
    b"crtbeginS",
    b"crtbeginT",
    b"crtend",
    b"crtendS",
    b"crti",
    b"crtn",
    b"rcrt1",
    b"ld-linux-aarch64",
    b"ld-linux-x86-64",
    b"linux-vdso",
    b"libc",
    b"libc++",
    b"libc++abi",
    b"libc_nonshared",
    b"libdl",
    b"libgcc",
    b"libgcc_eh",
    b"libgcc_s",
    b"libm",
    b"libm-2",
    b"libmvec",
    b"libpthread",
    b"librt",
    b"libstdc++",
    b"libsupc++",
    b"libunwind",
];

pub fn is_system_file(path: &[u8]) -> bool {
    let name = path.rsplit(|&letter| letter == b'/').next().unwrap_or(path);
    let mut parts = name.split(|&letter| letter == b'.');
    parts.next().is_some_and(|stem| STEMS.contains(&stem))
        && parts
            .all(|part| matches!(part, b"a" | b"o" | b"so") || part.iter().all(u8::is_ascii_digit))
}
