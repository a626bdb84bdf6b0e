//! Tells why each Job missed the cache, by comparing it with the last link's most similar one.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};
use sinter_plan::explain::{Member, Role};

use crate::history::{History, Note, Print};
use crate::model::CacheStory;

/// In the order in which they are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Miss {
    ReadsFiles,
    FirstLink,
    Tools,
    Options,
    Evicted,
    Renumbered,
    Edited,
    CopyEdited,
    New,
    Gone,
    Profile,
    LinesMoved,
    Replanned,
    UseChanged,
    CopiesChanged,
    Arrived,
    Left,
    Pages,
    Probes,
    Elsewhere,
}

/// Each with the digests of the names that it concerns.
pub type Misses = BTreeMap<Miss, Vec<u64>>;

impl Miss {
    pub fn text(self) -> &'static str {
        match self {
            Self::ReadsFiles => "Its assembly reads files, so it is never cached",
            Self::FirstLink => "No earlier link has left a note in this cache",
            Self::Tools => "Sinter or LLVM was replaced",
            Self::Options => "An option changed, or a file that one names",
            Self::Evicted => "Nothing changed, but its entry was pruned, damaged or never stored",
            Self::Renumbered => "Its number changed, and with that the name of its .dwo file",
            Self::Edited => "Edited",
            Self::CopyEdited => "Edited, and copied here for inlining",
            Self::New => "New in the program",
            Self::Gone => "No longer in the program",
            Self::Profile => "The profile changed",
            Self::LinesMoved => "Moved to other source lines",
            Self::Replanned => "Planned differently, after a change elsewhere",
            Self::UseChanged => "Used here, and now has another type or attributes",
            Self::CopiesChanged => "Now copied here for inlining, or no longer",
            Self::Arrived => "Came from another Job",
            Self::Left => "Went to another Job",
            Self::Pages => "Its globals may share other pages",
            Self::Probes => "Its probes changed",
            Self::Elsewhere => {
                "Something beside the code changed: debug info, metadata, assembly or the order \
                 of definitions"
            }
        }
    }
}

pub struct Comparison<'c> {
    now: &'c Note,
    before: Option<&'c Note>,
    /// What makes every Job miss.
    common: Vec<Miss>,
    changes: Vec<String>,
    /// By hash, the Jobs of the last link.
    old_jobs: HashMap<u128, usize>,
    /// By name, what it defined and in which Job. A definition's home is preferred to its copies.
    old_members: HashMap<u64, (usize, &'c Member)>,
    defined: HashSet<u64>,
}

fn definitions(note: &Note) -> impl Iterator<Item = (usize, &Member)> {
    let jobs = note.jobs.iter().enumerate();
    let members = jobs.flat_map(|(index, job)| job.1.iter().map(move |member| (index, member)));
    members.filter(|(_, member)| member.role != Role::Used)
}

impl<'c> Comparison<'c> {
    pub fn new(history: &'c History) -> Self {
        let (now, before) = (&history.now, history.before.as_ref());
        let mut this = Self {
            now,
            before,
            common: Vec::new(),
            changes: Vec::new(),
            old_jobs: HashMap::new(),
            old_members: HashMap::new(),
            defined: definitions(now).map(|(_, member)| member.name).collect(),
        };
        let Some(before) = before else {
            this.common.push(Miss::FirstLink);
            return this;
        };
        (this.old_jobs).extend(before.jobs.iter().map(|job| job.0.whole).zip(0..));
        for (job, member) in definitions(before) {
            let known = this.old_members.entry(member.name).or_insert((job, member));
            if member.role == Role::Own {
                *known = (job, member);
            }
        }
        for (path, digest, is_tool) in &now.files {
            if before.files.iter().all(|file| file.1 != *digest) {
                this.changes.push(format!("{path} is new or has changed"));
                this.common
                    .push(if *is_tool { Miss::Tools } else { Miss::Options });
            }
        }
        let (old, new) = (&before.settings, &now.settings);
        this.common
            .extend((old.of_jobs != new.of_jobs).then_some(Miss::Options));
        for (name, value) in new.of_jobs.iter().chain(&new.of_planner) {
            let mut old = old.of_jobs.iter().chain(&old.of_planner);
            if let Some((_, was)) = old.find(|old| old.0 == *name && old.1 != *value) {
                this.changes
                    .push(format!("{name} was {was}, and is {value}"));
            }
        }
        this
    }

    pub fn story(&self) -> CacheStory {
        CacheStory {
            summary: match self.before {
                Some(before) => format!("Compared with the last link of {}.", before.output),
                None => "This is the first link that uses this cache.".into(),
            },
            changes: self.changes.clone(),
        }
    }

    pub fn misses(&self, index: usize) -> Misses {
        let mut misses: Misses = self.common.iter().map(|&it| (it, Vec::new())).collect();
        let (print, members) = &self.now.jobs[index];
        let Some(before) = self.before else {
            return misses;
        };
        if let Some(&old) = self.old_jobs.get(&print.whole) {
            let mut settings = self.now.settings.of_jobs.iter();
            let has_dwo = settings.any(|it| it.0.ends_with("dwo_dir") && it.1 != "nothing");
            match misses.is_empty() {
                true if has_dwo && old != index => misses.insert(Miss::Renumbered, Vec::new()),
                true => misses.insert(Miss::Evicted, Vec::new()),
                false => None,
            };
            return misses;
        }
        let old = self.most_similar(members).map(|job| &before.jobs[job]);
        self.compare_members(members, old.map_or(&[], |job| &job.1), &mut misses);
        let differs = |part: fn(&Print) -> u64| old.is_some_and(|job| part(&job.0) != part(print));
        let parts = [
            (Miss::Profile, differs(|print| print.profile)),
            (Miss::Pages, differs(|print| print.pages)),
            (Miss::Probes, differs(|print| print.probes)),
        ];
        misses.extend(parts.iter().filter(|it| it.1).map(|it| (it.0, Vec::new())));
        if misses.is_empty() {
            misses.insert(Miss::Elsewhere, Vec::new());
        }
        misses
    }

    /// The old Job that was the home of most of these.
    fn most_similar(&self, members: &[Member]) -> Option<usize> {
        let mut votes = BTreeMap::<usize, usize>::new();
        for member in members.iter().filter(|member| member.role == Role::Own) {
            if let Some(&(job, _)) = self.old_members.get(&member.name) {
                *votes.entry(job).or_default() += 1;
            }
        }
        Some(votes.into_iter().max_by_key(|&(_, votes)| votes)?.0)
    }

    fn compare_members(&self, members: &[Member], old: &[Member], misses: &mut Misses) {
        let mut note = |miss, member: &Member| misses.entry(miss).or_default().push(member.name);
        let mut old_here: HashMap<u64, &Member> = old.iter().map(|it| (it.name, it)).collect();
        for member in members {
            let here = old_here.remove(&member.name);
            let anywhere = self.old_members.get(&member.name).map(|&(_, old)| old);
            let old = match member.role {
                Role::Used => here.filter(|old| old.role == Role::Used),
                _ => here.filter(|old| old.role != Role::Used).or(anywhere),
            };
            let miss = match (member.role, old) {
                (Role::Own | Role::Copy, None) => Some(Miss::New),
                (Role::Own, Some(old)) if old.code != member.code => Some(Miss::Edited),
                (Role::Copy, Some(old)) if old.code != member.code => Some(Miss::CopyEdited),
                (Role::Used, Some(old)) if old.code != member.code => Some(Miss::UseChanged),
                (_, Some(old)) if old.lines != member.lines => Some(Miss::LinesMoved),
                (_, Some(old)) if old.decisions != member.decisions => Some(Miss::Replanned),
                (role, _) => moved(here.map_or(Role::Used, |old| old.role), role),
            };
            miss.into_iter().for_each(|miss| note(miss, member));
        }
        let absent = old.iter().filter(|old| old_here.contains_key(&old.name));
        for old in absent.filter(|old| old.role != Role::Used) {
            match self.defined.contains(&old.name) {
                true => (moved(old.role, Role::Used).into_iter()).for_each(|miss| note(miss, old)),
                false => note(Miss::Gone, old),
            }
        }
    }
}

fn moved(from: Role, to: Role) -> Option<Miss> {
    match (from, to) {
        _ if from == to => None,
        (_, Role::Own) => Some(Miss::Arrived),
        (Role::Own, _) => Some(Miss::Left),
        _ => Some(Miss::CopiesChanged),
    }
}
