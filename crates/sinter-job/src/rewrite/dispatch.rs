//! How an indirect call becomes direct ones.

use serde::{Deserialize, Serialize};

/// Tests for each target in turn, and falls back to the indirect call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch<S> {
    pub site: u32,
    pub targets: Vec<Target<S>>,
    /// The weight of the calls that go to none of them.
    pub fallback: u64,
    /// Where the callee comes from, if a test looks at that.
    pub table: Option<Table>,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target<S> {
    pub function: S,
    pub test: Test<S>,
    pub weight: u64,
    /// Otherwise a copy of it is not worth the code and the time.
    pub may_inline: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Test<S> {
    /// No other target is left, so there is no fallback.
    Proved,
    /// The callee is the target.
    Method,
    /// The table is at one of these offsets into these variables.
    Class(Vec<(S, u64)>),
    /// No unknown code has been loaded. See [`PATCH_SECTION`].
    Unpatched,
}

/// The callee is loaded from a constant offset into a table.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// How many `getelementptr`s lie between the table and that load.
    pub steps: u8,
    /// Nothing is written between that load and the call, so it may move to the fallback.
    pub is_fresh: bool,
    pub anchor: Anchor,
}

/// Where the tests get the table from. If a test holds for an earlier load of the object's vtable,
/// the planner has proved that the object still has that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Anchor {
    Own,
    /// An earlier call on the same object, with its [`Table::steps`].
    Site(u32, u8),
    /// A new load on the way into a loop: at this successor of this block.
    Loop(u32, u32),
    /// A new load at the start of the function.
    Entry,
}

/// Why these are the targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Evidence {
    /// These tables or functions reach the call.
    Flow,
    /// The call names its class.
    Hierarchy,
    /// The call's slot and signature fit these classes.
    Signature,
    Profile,
}

/// The kinds of [`Dispatch`], as statistics count them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Technique {
    Flow,
    ClosedClass,
    Patch,
    Preexistence,
    HoistedGuard,
    MergedGuard,
    ClassTest,
    MethodTest,
}

impl Technique {
    pub const ALL: [Self; 8] = [
        Self::Flow,
        Self::ClosedClass,
        Self::Patch,
        Self::Preexistence,
        Self::HoistedGuard,
        Self::MergedGuard,
        Self::ClassTest,
        Self::MethodTest,
    ];
}

/// Lists the patchable sites, in entries of four 32-bit words: the distances from the first word
/// to the site and from the second to its fallback, the site's idle form, and a free one.
///
/// In an object file a site is a jump to its fallback, which is always right. Writing the idle form
/// over its start makes it do nothing. That is one byte on x86-64, and one word on AArch64.
pub const PATCH_SECTION: &str = "sinter_patch_sites";

impl<S: Copy> Dispatch<S> {
    pub fn technique(&self) -> Technique {
        let last = self.targets.last().map(|target| &target.test);
        match (last, self.table.map(|table| table.anchor)) {
            (Some(Test::Proved), _) if self.evidence == Evidence::Flow => Technique::Flow,
            (Some(Test::Proved), _) => Technique::ClosedClass,
            (Some(Test::Unpatched), _) => Technique::Patch,
            (_, Some(Anchor::Entry)) => Technique::Preexistence,
            (_, Some(Anchor::Loop(..))) => Technique::HoistedGuard,
            (_, Some(Anchor::Site(..))) => Technique::MergedGuard,
            (Some(Test::Class(_)), _) => Technique::ClassTest,
            _ => Technique::MethodTest,
        }
    }

    pub fn map<T>(&self, name: &mut impl FnMut(S) -> T) -> Dispatch<T> {
        let target = |target: &Target<S>| Target {
            function: name(target.function),
            test: match &target.test {
                Test::Proved => Test::Proved,
                Test::Method => Test::Method,
                Test::Class(tables) => {
                    Test::Class(tables.iter().map(|&(id, at)| (name(id), at)).collect())
                }
                Test::Unpatched => Test::Unpatched,
            },
            weight: target.weight,
            may_inline: target.may_inline,
        };
        Dispatch {
            site: self.site,
            targets: self.targets.iter().map(target).collect(),
            fallback: self.fallback,
            table: self.table,
            evidence: self.evidence,
        }
    }
}
