//! The words for what happened to a call.

use sinter_job::Ground;
use sinter_job::rewrite::{Evidence, Technique};
use sinter_plan::explain::{Handling, Obstacle, Sight};
use sinter_plan::guided::Refusal;

use crate::model::{Outcome, Reason};
use crate::text::{capitalized, readable};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Why<'w> {
    /// `None` for a call that the function's input doesn't have.
    pub handling: Option<Handling>,
    pub verdict: Option<Verdict<'w>>,
}

/// That of LLVM's inliner.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Verdict<'v> {
    pub is_inlined: bool,
    pub ground: Ground<&'v [u8]>,
}

const TOO_LARGE: &str = "The callee is too large";
const FORBIDDEN: &str = "An attribute or the callee's code forbids it";
const UNOPTIMIZED: &str = "Compiled without optimization";
const REPLACEABLE: &str = "The callee can be replaced at run time";
const TOO_RARE: &str = "It runs too rarely for its size";
const COLD: &str = "The caller is cold";

fn reason(outcome: Outcome, cause: &str, text: impl Into<String>) -> Reason {
    let (cause, text) = (cause.into(), text.into());
    Reason {
        outcome,
        cause,
        text,
    }
}

impl Why<'_> {
    pub fn reason(self) -> Reason {
        let Some(handling) = self.handling else {
            let mut reason = self.verdict.expect("only LLVM knows of it").reason();
            (reason.text).insert_str(0, "It came from an inlined callee, or became direct. ");
            return reason;
        };
        match handling {
            Handling::Devirtualized {
                technique,
                evidence,
                has_fallback,
            } => devirtualized(technique, evidence, has_fallback),
            Handling::Indirect(Some(refusal)) => {
                let text = format!("It stays indirect, since {refusal}.");
                reason(Outcome::Indirect, &capitalized(&refusal.to_string()), text)
            }
            Handling::Indirect(None) => reason(
                Outcome::Indirect,
                "Not examined",
                "Devirtualization is off, for this link or for this function.",
            ),
            Handling::Inlined {
                is_hot_part,
                stays_apart,
                bytes,
                is_forecast,
            } => {
                let part = if is_hot_part {
                    "the callee's hot part"
                } else {
                    "the callee"
                };
                let (outcome, what) = match stays_apart {
                    true => (Outcome::Specialized, "gave the call its own copy of"),
                    false => (Outcome::Inlined, "inlined"),
                };
                let (cause, ground) = match is_forecast {
                    true => (
                        "By the planner, from a forecast",
                        "The call seems to run often",
                    ),
                    false => (
                        "By the planner, from the profile",
                        "The profile shows that it pays",
                    ),
                };
                let cost = match bytes {
                    0 => "which adds no code".into(),
                    _ => format!("for about {bytes} more bytes"),
                };
                let text = format!("{ground}, so the planner {what} {part}, {cost}.");
                reason(outcome, cause, text)
            }
            Handling::Left {
                refusal,
                is_kept,
                sight,
            } => self.left(refusal, is_kept, sight),
        }
    }

    fn left(self, refusal: Option<Refusal>, is_kept: bool, sight: Sight) -> Reason {
        let has_body = !matches!(
            sight,
            Sight::Outside | Sight::NeverCalled | Sight::Replaceable
        );
        let planner = refusal.filter(|_| has_body).map(refused);
        let is_inlined = self.verdict.is_some_and(|verdict| verdict.is_inlined);
        let mut last = match self.verdict {
            _ if is_kept && !is_inlined && planner.is_some() => {
                reason(Outcome::Called, "", "LLVM was told to leave it.")
            }
            Some(verdict) if has_body || is_inlined => verdict.reason(),
            _ => unseen(sight),
        };
        if let Some((cause, text)) = planner {
            last.text = format!("The planner left it, since {text}. {}", last.text);
            if last.outcome == Outcome::Called && last.cause != FORBIDDEN {
                last.cause = cause.into();
            }
        }
        last
    }
}

impl Verdict<'_> {
    fn reason(self) -> Reason {
        let (cause, ground) = match self.ground {
            Ground::Cost { cost, threshold } if self.is_inlined => (
                "",
                format!("it costs {cost}, against a threshold of {threshold}"),
            ),
            Ground::Cost { cost, threshold } => (
                TOO_LARGE,
                format!("it costs {cost} or more, against a threshold of {threshold}"),
            ),
            Ground::Rule(b"conflicting attributes") => (
                "Compiled with other options",
                "the two differ in target features, sanitizers or the like".into(),
            ),
            Ground::Rule(rule @ b"optnone attribute") => (UNOPTIMIZED, readable(rule)),
            Ground::Rule(rule @ b"interposable") => (REPLACEABLE, readable(rule)),
            Ground::Rule(rule) => (FORBIDDEN, readable(rule)),
        };
        match self.is_inlined {
            true => reason(
                Outcome::Inlined,
                "By LLVM",
                format!("LLVM inlined it: {ground}."),
            ),
            false => reason(
                Outcome::Called,
                cause,
                format!("LLVM refused it: {ground}."),
            ),
        }
    }
}

/// Why LLVM's inliner had no say.
fn unseen(sight: Sight) -> Reason {
    let called = |cause, text: &str| reason(Outcome::Called, cause, text);
    let apart = |cause, why: &str| {
        called(
            cause,
            &format!("The callee is in another Job, and was not copied here: {why}."),
        )
    };
    match sight {
        Sight::Visible => reason(
            Outcome::Unknown,
            "LLVM's inliner said nothing of it",
            "LLVM's inliner said nothing of it: an earlier pass removed it, it is in a \
             specialized copy, or no inliner ran.",
        ),
        Sight::NeverCalled => reason(
            Outcome::Removed,
            "It can't run",
            "The program's constants show that it can't run.",
        ),
        Sight::Outside => called(
            "The callee is not bitcode",
            "The callee is native code, from a library or an object without bitcode.",
        ),
        Sight::Replaceable => called(
            REPLACEABLE,
            "Another definition may take the callee's place, at run time or through --wrap.",
        ),
        Sight::Disguised => called(
            FORBIDDEN,
            "The call names an alias or an ifunc, or gives the callee another type than its own.",
        ),
        Sight::CallerUnoptimized => called(UNOPTIMIZED, "The caller is optnone or naked."),
        Sight::Obstacle(Obstacle::Unoptimized) => apart(UNOPTIMIZED, "it is optnone or naked"),
        Sight::Obstacle(Obstacle::Attribute) => {
            apart(FORBIDDEN, "it is noinline or noduplicate, or returns twice")
        }
        Sight::Obstacle(Obstacle::Variadic) => apart(FORBIDDEN, "it reads variable arguments"),
        Sight::Obstacle(Obstacle::Cost { cost, limit }) => apart(
            TOO_LARGE,
            &format!("it weighs {cost} instructions, against a limit of {limit}"),
        ),
        Sight::AlreadyRefused => apart(
            "The compiler had refused it",
            "the compiler saw its body at this call, and chose not to inline it",
        ),
        Sight::CallerNeverRan => apart(COLD, "the caller never ran"),
        Sight::Distant => apart(TOO_LARGE, "it is worth a test, but not a copy"),
        Sight::Stays => apart(
            "The callee stays in its Job",
            "assembly or an alias ties it to its own, it is too many calls away, or the planner \
             doesn't optimize in this link",
        ),
    }
}

fn refused(refusal: Refusal) -> (&'static str, String) {
    match refusal {
        Refusal::NoBody => (
            FORBIDDEN,
            "an alias, assembly or a label's address ties the callee to its place".into(),
        ),
        Refusal::NeverRan => ("It never ran", "it never ran here".into()),
        Refusal::NoCounts => (
            "The profile lacks the callee",
            "the profile has no counts for the callee, or that is optnone".into(),
        ),
        Refusal::Immovable => (
            FORBIDDEN,
            "the callee is noinline or variadic, or has setjmp, computed goto or alloca".into(),
        ),
        Refusal::CallForbids => (FORBIDDEN, "the call is noinline or musttail".into()),
        Refusal::CallerStaysSmall => (COLD, "the caller is cold, or optimized for size".into()),
        Refusal::TooDeep => (
            "Too deep",
            "the calls above it are inlined as deep as may be".into(),
        ),
        Refusal::Recursive => (
            "Recursion",
            "the callee is already inlined into itself".into(),
        ),
        Refusal::RunsLong => (
            "The callee runs for long",
            "the callee runs so long that the call hardly counts".into(),
        ),
        Refusal::TooLarge { bytes } => (
            TOO_LARGE,
            format!("the callee is too large, at about {bytes} bytes"),
        ),
        Refusal::TooRare { bytes, percent: 0 } => (
            TOO_RARE,
            format!("it runs far too rarely to pay for about {bytes} bytes"),
        ),
        Refusal::TooRare { bytes, percent } => (
            TOO_RARE,
            format!("it has only {percent}% of the runs that would pay for about {bytes} bytes"),
        ),
        Refusal::NoRoom => (
            "The caller has no room",
            "the caller has grown as much as one function may".into(),
        ),
        Refusal::NoFuel => ("Out of fuel", "--sinter-fuel ran out".into()),
    }
}

fn devirtualized(technique: Technique, evidence: Evidence, has_fallback: bool) -> Reason {
    let (name, how) = match technique {
        Technique::Flow => ("flow", "Everything that can reach it is known"),
        Technique::ClosedClass => ("closed-class", "Its class can have no other subclasses"),
        Technique::Patch => ("patch", "It is direct until a library is loaded"),
        Technique::Preexistence => (
            "preexistence",
            "The class is tested at the function's entry",
        ),
        Technique::HoistedGuard => ("hoisted-guard", "The class is tested before the loop"),
        Technique::MergedGuard => (
            "merged-guard",
            "It shares the class test of an earlier call",
        ),
        Technique::ClassTest => ("class-test", "The object's vtable is tested"),
        Technique::MethodTest => ("method-test", "The callee's address is tested"),
    };
    let source = match evidence {
        Evidence::Flow => "what flows to the call",
        Evidence::Hierarchy => "the class that the call names",
        Evidence::Signature => "the classes that fit its slot and signature",
        Evidence::Profile => "the profile",
    };
    let rest = if has_fallback {
        " Any other takes the indirect call."
    } else {
        ""
    };
    let how = format!("{how} ({name})");
    let text = format!("{how}. The targets come from {source}.{rest}");
    reason(Outcome::Devirtualized, &how, text)
}
