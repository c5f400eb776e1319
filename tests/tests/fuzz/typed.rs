//! Settings, filters and the values of options.

use rocinstr_tests::{Sandbox, sibling};

use crate::harness::{capped, cli, fuzz, odd_text, pick};

#[test]
fn no_setting_crashes_a_program() {
    fuzz(60, |random, sandbox| {
        let mut program = sandbox.command(sibling("keeping"));
        program.arg("names").args([(); 3].map(|()| odd_text(random)));
        let names = "BUNDLE COMMAND_LINE DEBUG EXPORT FILTER MAX_SIZE MODE RECORD RUN STACKS";
        for name in names.split(' ') {
            let value = odd_text(random);
            program.envs(random.bool().then_some((format!("ROCINSTR_{name}"), value)));
        }
        program
    });
}

#[test]
fn no_option_crashes_a_command() {
    let options = [
        "report . --filter",
        "report . --filter",
        "report . --from",
        "report . --table",
        "report . --within",
        "report . --by",
        "metrics . --max-names",
        "mode .",
        "mode . timeline --for",
        "top . --once --window",
        "report . --peak-tflops 1 --peak-gbps",
        "diff . . --fail-above",
        "replay . --grid",
        "replay . --shared-memory",
        "replay . --type f32 --rtol",
    ];
    fuzz(60, |random, sandbox| {
        crate::journal::write(&sandbox.path().join("a.journal"), random, 30, 0);
        let mut command = cli(sandbox, pick(random, &options));
        command.arg(odd_text(random));
        command
    });
}

#[test]
fn a_comma_that_may_separate_thousands_is_not_guessed_at() {
    let refusal = capped(&mut cli(&Sandbox::default(), "diff . . --fail-above 1,500%"));
    assert!(refusal.unwrap().unwrap_err().contains("write 1500% or 1.5%"));
}
