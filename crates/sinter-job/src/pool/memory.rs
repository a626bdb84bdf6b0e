//! How much memory the workers may use, and how much a Job will.

use std::fs;
use std::path::Path;

/// What a worker holds privately before it has a Job.
pub(super) const IDLE_WORKER: u64 = 32 << 20;

/// A worker's peak, guessed from above.
pub(super) fn estimate(bitcode_bytes: usize) -> u64 {
    IDLE_WORKER + 24 * bitcode_bytes as u64
}

/// The most that this process has held. `getrusage` would count what it was before `exec`.
pub fn peak_bytes() -> u64 {
    field("/proc/self/status".as_ref(), "VmHWM:").map_or(0, |kib| kib << 10)
}

/// The least of what the machine and each cgroup around this process have left.
pub(super) fn available() -> u64 {
    available_under(Path::new("/")).unwrap_or(u64::MAX)
}

fn available_under(root: &Path) -> Option<u64> {
    let machine = field(&root.join("proc/meminfo"), "MemAvailable:").map(|kib| kib << 10);
    let groups = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let in_groups = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, limits, in_use) = match controllers {
            "" => ("", &["memory.max", "memory.high"][..], "anon "),
            "memory" => ("memory", &["memory.limit_in_bytes"][..], "total_rss "),
            _ => return None,
        };
        let left = |group: &Path| {
            let folder = root.join("sys/fs/cgroup").join(mount).join(group);
            let limit = limits
                .iter()
                .filter_map(|name| field(&folder.join(name), ""))
                .min()?;
            Some(limit.saturating_sub(field(&folder.join("memory.stat"), in_use).unwrap_or(0)))
        };
        Path::new(group).ancestors().filter_map(left).min()
    });
    in_groups.chain(machine).min()
}

/// The number after `label` at the start of a line.
fn field(file: &Path, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
    rest.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn available_with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let machine = ("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   50 kB\n");
        for (name, text) in files.iter().chain([&machine]) {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        available_under(root.path())
    }

    #[test]
    fn without_a_cgroup_the_machine_decides() {
        assert_eq!(available_with(&[]), Some(50 << 10));
    }

    #[test]
    fn an_outer_cgroup_limits_an_inner_one() {
        let files = [
            ("proc/self/cgroup", "0::/outer/inner\n"),
            ("sys/fs/cgroup/outer/inner/memory.max", "max\n"),
            ("sys/fs/cgroup/outer/memory.max", "9000\n"),
            ("sys/fs/cgroup/outer/memory.stat", "anon 1000\nfile 7000\n"),
        ];
        assert_eq!(available_with(&files), Some(8000));
    }

    #[test]
    fn a_container_sees_its_version_1_cgroup_as_the_root() {
        let files = [
            ("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "4096\n"),
        ];
        assert_eq!(available_with(&files), Some(4096));
    }
}
