//! Prepares arguments that were copied from a Deployment's manifest for `lodesman check`.

use std::ffi::OsString;

use super::pod::variable;

/// The first argument of ingress-nginx's container.
pub const PROGRAM: &str = "/nginx-ingress-controller";

/// Drops the name of the program, and fills in each `$(NAME)` from the environment, as the kubelet
/// does.
pub fn prepare(pasted: &[OsString]) -> Result<Vec<OsString>, String> {
    let flags = pasted.iter().filter(|word| *word != PROGRAM);
    flags.map(|word| word.to_str().map_or(Ok(word.clone()), |it| Ok(expand(it)?.into()))).collect()
}

fn expand(mut rest: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("$(")
        && let Some((name, after)) = after.split_once(')')
    {
        let value = variable(name).ok_or_else(|| {
            format!("an argument has $({name}), so set {name} to its value in the controller's pod")
        })?;
        expanded.extend([before, value.as_str()]);
        rest = after;
    }
    Ok(expanded + rest)
}
