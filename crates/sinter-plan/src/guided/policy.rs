//! What each policy thinks that inlining a call is worth.

use super::Refusal;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// Values each call by how often it runs in its context, and may take only a callee's hot part.
    #[default]
    Trace,
    /// The most calls removed for each byte added, over all contexts.
    Greedy,
    /// Classes of callees by size, as in Jikes RVM's adaptive system.
    Tiers,
}

/// A call that could be inlined.
#[derive(Debug, Clone, Copy)]
pub struct Offer {
    /// Its runs in this copy of the caller, as a share of all the blocks that the program ran.
    pub share: f64,
    /// The same over all copies.
    pub site_share: f64,
    pub call_bytes: u32,
    pub callee_bytes: u32,
    /// The time that its constant arguments would save, as such a share.
    pub saved_share: f64,
    /// How many blocks run in the callee for each call.
    pub blocks_per_call: f64,
    /// The callee's own code would go.
    pub is_last: bool,
}

/// A call and its return take as long as this many blocks.
const CALL_WORTH: f64 = 2.0;
/// A kilobyte must remove a call for every 50,000 blocks that the program runs.
const LOWEST_PRICE: f64 = 2e-8;
/// In bytes. It is less than a guard takes, since it also opens the way to inlining.
const GUARD_COST: f64 = 8.0;
/// A copy that is not inlined shares no cache lines with the original or its caller.
const APART_DISCOUNT: f64 = 0.25;
/// For `trace`, in blocks for each call and in bytes.
const LONGEST_RUN: f64 = 200.0;
const LARGEST_CALLEE: u32 = 3000;
/// For `tiers`, the share that makes a site hot.
const HOT_SITE: f64 = 1e-4;

impl std::str::FromStr for Policy {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "trace" => Ok(Self::Trace),
            "greedy" => Ok(Self::Greedy),
            "tiers" => Ok(Self::Tiers),
            _ => Err("expected trace, greedy or tiers"),
        }
    }
}

impl Offer {
    pub fn growth(&self) -> u32 {
        match self.is_last {
            true => 0,
            false => self.callee_bytes.saturating_sub(self.call_bytes),
        }
    }
}

impl Policy {
    pub(super) fn follows_contexts(self) -> bool {
        self == Self::Trace
    }

    /// Below the first, inlining is not worth its time even where there is room. At the second,
    /// only what adds no code is left.
    pub fn prices(self) -> (f64, f64) {
        match self {
            Self::Trace | Self::Greedy => (LOWEST_PRICE, 1.0),
            Self::Tiers => (1e-12, 2.0),
        }
    }

    /// What it is worth to test for the targets of an indirect call with this share.
    pub(super) fn guard_value(self, share: f64) -> f64 {
        match self {
            Self::Trace | Self::Greedy => share / GUARD_COST,
            Self::Tiers if share >= HOT_SITE => share,
            Self::Tiers => 0.0,
        }
    }

    /// What a copy of the callee is worth that is not inlined, but serves only this call.
    pub(super) fn value_apart(self, offer: &Offer) -> f64 {
        match self {
            Self::Trace if !offer.is_last => {
                APART_DISCOUNT * offer.saved_share
                    / CALL_WORTH
                    / f64::from(offer.callee_bytes.max(1))
            }
            _ => 0.0,
        }
    }

    /// Why an offer is worth less than the price.
    pub(super) fn refusal(self, offer: &Offer, price: f64) -> Refusal {
        let bytes = offer.callee_bytes;
        match self.value(offer) {
            0.0 if self == Self::Trace && offer.blocks_per_call > LONGEST_RUN => Refusal::RunsLong,
            0.0 => Refusal::TooLarge { bytes },
            value => Refusal::TooRare {
                bytes,
                percent: (100.0 * value / price) as u8,
            },
        }
    }

    pub(super) fn value(self, offer: &Offer) -> f64 {
        let per_byte = |share: f64| share / f64::from(offer.growth()).max(1.0);
        let ratio = f64::from(offer.callee_bytes) / f64::from(offer.call_bytes);
        match self {
            Self::Tiers if ratio < 2.0 => f64::INFINITY,
            // Where space is short, the busiest sites get it.
            Self::Tiers if ratio < 5.0 => offer.site_share,
            Self::Tiers if ratio <= 25.0 && offer.site_share >= HOT_SITE => offer.site_share,
            Self::Tiers => 0.0,
            _ if ratio <= 1.0 => f64::INFINITY,
            Self::Greedy => per_byte(offer.site_share),
            // A callee that runs for long gains little, and its loops would compete for registers.
            Self::Trace if offer.blocks_per_call > LONGEST_RUN => 0.0,
            Self::Trace if offer.callee_bytes > LARGEST_CALLEE => 0.0,
            Self::Trace => per_byte(offer.share + offer.saved_share / CALL_WORTH),
        }
    }
}
