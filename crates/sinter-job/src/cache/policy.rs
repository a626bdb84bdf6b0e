//! Limits on the cache, in the syntax of lld's `--thinlto-cache-policy`.

use std::str::FromStr;
use std::time::Duration;

use crate::Error;

/// A limit of zero is no limit.
#[derive(Clone, Debug, PartialEq)]
pub struct CachePolicy {
    /// The least time between two scans of the folder.
    pub prune_interval: Duration,
    /// How long an unused entry stays.
    pub prune_after: Duration,
    /// The share, in percent, of the space that the cache could grow to.
    pub max_percent: u64,
    pub max_bytes: u64,
    pub max_files: u64,
}

impl Default for CachePolicy {
    /// Scans after every link that adds an entry, so that the bounds always hold.
    fn default() -> Self {
        CachePolicy {
            prune_interval: Duration::ZERO,
            prune_after: Duration::from_secs(7 * 24 * 3600),
            max_percent: 75,
            max_bytes: 0,
            max_files: 1_000_000,
        }
    }
}

impl FromStr for CachePolicy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut policy = CachePolicy::default();
        for part in text.split(':').filter(|part| !part.is_empty()) {
            policy.set(part).map_err(|reason| Error::CachePolicy {
                part: part.to_owned(),
                reason,
            })?;
        }
        Ok(policy)
    }
}

impl CachePolicy {
    fn set(&mut self, part: &str) -> Result<(), &'static str> {
        let (key, value) = part.split_once('=').ok_or("expected KEY=VALUE")?;
        let duration = || {
            scaled(value, &[("s", 1), ("m", 60), ("h", 3600)])
                .map(Duration::from_secs)
                .ok_or("expected a whole number and then s, m or h")
        };
        match key {
            "prune_interval" => self.prune_interval = duration()?,
            "prune_after" => self.prune_after = duration()?,
            "cache_size" => {
                self.max_percent = scaled(value, &[("%", 1)])
                    .filter(|&percent| percent <= 100)
                    .ok_or("expected a percentage from 0% to 100%")?;
            }
            "cache_size_bytes" => {
                let units = [("", 1), ("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30)];
                self.max_bytes = scaled(&value.to_ascii_lowercase(), &units)
                    .ok_or("expected a whole number, and then k, m, g or nothing")?;
            }
            "cache_size_files" => {
                self.max_files = value.parse().map_err(|_| "expected a whole number")?;
            }
            _ => {
                return Err("the keys are prune_interval, prune_after, cache_size, \
                            cache_size_bytes and cache_size_files");
            }
        }
        Ok(())
    }
}

fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    (units.iter()).find_map(|(unit, scale)| {
        text.strip_suffix(unit)?
            .parse::<u64>()
            .ok()?
            .checked_mul(*scale)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_key() {
        let text = "prune_interval=5m:prune_after=2h:cache_size=10%:cache_size_bytes=3G:cache_size_files=7";
        let expected = CachePolicy {
            prune_interval: Duration::from_secs(300),
            prune_after: Duration::from_secs(7200),
            max_percent: 10,
            max_bytes: 3 << 30,
            max_files: 7,
        };
        assert_eq!(text.parse::<CachePolicy>().unwrap(), expected);
        assert_eq!("".parse::<CachePolicy>().unwrap(), CachePolicy::default());
    }

    #[test]
    fn names_the_bad_part() {
        let parts = [
            "size=1",
            "prune_after=3",
            "cache_size=101%",
            "cache_size",
            "cache_size_bytes=99999999999999g",
        ];
        for part in parts {
            let error = format!("prune_after=1s:{part}")
                .parse::<CachePolicy>()
                .unwrap_err();
            assert!(error.to_string().contains(&format!("`{part}`")), "{error}");
        }
    }
}
