//! Reads a command's `--help`, which is the one description of its options.
//!
//! Its paragraphs are a summary, the usage, any prose, and lists under a heading. An entry of a list
//! is indented by two spaces, and its text follows after two more, or on lines indented further.

use anyhow::{Context, Result, bail};
use clap::builder::PossibleValue;
use clap::{Arg, ArgAction, Command, ValueHint};

/// Gives the help of a subcommand.
type HelpOf<'a> = &'a dyn Fn(&str) -> Result<String>;

/// Describes a command to clap, for its generators.
pub fn parse(name: &str, help: &str, help_of: HelpOf) -> Result<Command> {
    let mut paragraphs = help.trim_end().split("\n\n");
    let summary = paragraphs.next().unwrap_or_default();
    let mut command = blank(name).about(summary.to_owned());
    let mut description = summary.to_owned();
    for paragraph in paragraphs {
        if let Some(usage) = paragraph.strip_prefix("Usage: ") {
            command = command.override_usage(usage.to_owned());
        } else if let Some(list) = paragraph.strip_prefix("Options:\n") {
            for (spelling, text) in entries(list)? {
                command = command.arg(option(spelling)?.help(text));
            }
        } else if let Some(list) = paragraph.strip_prefix("Commands:\n") {
            command = add_commands(command, list, help, help_of)?;
        } else if let Some(list) = paragraph.strip_prefix("Environment:\n") {
            let lines = entries(list)?.into_iter();
            let lines = lines.map(|(name, text)| format!("{name}: {text}\n\n"));
            command = command.after_help(String::from_iter(lines));
        } else {
            description += &format!("\n\n{paragraph}");
        }
    }
    let command = command.long_about(description);
    Ok(if command.has_subcommands() {
        command
    } else {
        command.arg(files())
    })
}

/// Those without a help of their own are only choices for the first argument.
fn add_commands(mut command: Command, list: &str, help: &str, help_of: HelpOf) -> Result<Command> {
    let mut choices = Vec::new();
    for (name, text) in entries(list)? {
        match help_of(name) {
            Ok(own) if own != help => {
                command = command.subcommand(parse(name, &own, &|_| Ok(own.clone()))?);
            }
            _ => choices.push(PossibleValue::new(leak(name)).help(text)),
        }
    }
    let first = (!choices.is_empty()).then(|| Arg::new("COMMAND").value_parser(choices));
    Ok(command.args(first))
}

fn blank(name: &str) -> Command {
    let command = Command::new(leak(name)).disable_help_subcommand(true);
    command.disable_help_flag(true).disable_version_flag(true)
}

/// Has shells offer files.
fn files() -> Arg {
    let files = Arg::new("FILE").value_hint(ValueHint::AnyPath);
    files.action(ArgAction::Append).hide(true)
}

fn entries(list: &str) -> Result<Vec<(&str, String)>> {
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in list.lines() {
        match entries.last_mut() {
            Some((_, text)) if line.starts_with("   ") => {
                *text = format!("{text} {}", line.trim()).trim().to_owned();
            }
            _ => {
                let (spelling, text) = line.trim().split_once("  ").unwrap_or((line.trim(), ""));
                entries.push((spelling, text.trim().to_owned()));
            }
        }
    }
    if let Some((spelling, _)) = entries.iter().find(|(_, text)| text.is_empty()) {
        bail!("`{spelling}` has no text, or not two spaces before it");
    }
    Ok(entries)
}

/// From a spelling such as `-h, --help`, `-o FILE`, `--mode=a|b` or `--use[=PATH]`.
fn option(spelling: &str) -> Result<Arg> {
    let mut option = Arg::new(leak(spelling)).action(ArgAction::SetTrue);
    for form in spelling.split(", ") {
        let (name, value) = form.split_at(form.find([' ', '=', '[']).unwrap_or(form.len()));
        option = match name.strip_prefix("--") {
            Some(long) => option.long(leak(long)),
            None => {
                let short = name
                    .strip_prefix('-')
                    .and_then(|it| it.parse::<char>().ok());
                option.short(short.with_context(|| format!("`{form}` is no option"))?)
            }
        };
        if value.is_empty() {
            continue;
        }
        let (is_optional, is_joined) = (value.starts_with('['), !value.starts_with(' '));
        let value = leak(value.trim_matches([' ', '=', '[', ']']));
        option = (option.action(ArgAction::Append).value_name(value))
            .require_equals(is_joined)
            .num_args(usize::from(!is_optional)..=1);
        option = match value {
            "DIR" => option.value_hint(ValueHint::DirPath),
            "N" | "SECONDS" | "SEED" | "NAME" | "SYMBOL" => option.value_hint(ValueHint::Other),
            _ if value.contains('|') => {
                let choices = Vec::from_iter(value.split('|'));
                option.value_parser(choices).hide_possible_values(true)
            }
            _ => option.value_hint(ValueHint::AnyPath),
        };
    }
    Ok(option)
}

/// clap takes names only for good.
fn leak(text: &str) -> &'static str {
    text.to_owned().leak()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_keep_their_values_and_text() {
        let help = "Does it.\n\nUsage: x\n\nOptions:\n  -h, --help  Helps\n  -o FILE  Writes\n  \
                    --mode=a|b\n      Chooses\n      well\n";
        let command = parse("x", help, &|_| bail!("none")).unwrap();
        let options: Vec<_> = command.get_arguments().collect();
        assert_eq!(options[0].get_short(), Some('h'));
        assert_eq!(options[0].get_long(), Some("help"));
        assert_eq!(options[1].get_value_hint(), ValueHint::AnyPath);
        assert_eq!(options[2].get_possible_values()[1].get_name(), "b");
        assert_eq!(options[2].get_help().unwrap().to_string(), "Chooses well");
    }

    #[test]
    fn an_entry_that_runs_into_its_text_is_refused() {
        let help = "Does it.\n\nOptions:\n  --long=FILE Writes\n";
        let error = parse("x", help, &|_| bail!("none")).unwrap_err();
        assert!(error.to_string().contains("--long=FILE Writes"));
    }
}
