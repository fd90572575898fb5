//! A real nginx, as an oracle in tests and a peer in benchmarks.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Makes `command` run `http` with every file inside `folder`, logging errors from `level` up.
/// Without a master, the worker is the one process to measure and to stop.
pub fn configure(
    command: &mut Command,
    folder: &Path,
    level: &str,
    http: &str,
) -> anyhow::Result<()> {
    let configuration = format!(
        "
        daemon off;
        master_process off;
        # Only a master changes user, but the default group is looked up, and Debian lacks it.
        user root;
        pid nginx.pid;
        error_log stderr {level};
        events {{ worker_connections 11000; multi_accept on; }}
        http {{
            access_log off;
            server_tokens off;
            client_body_temp_path spool;
            proxy_temp_path spool;
            fastcgi_temp_path spool;
            scgi_temp_path spool;
            uwsgi_temp_path spool;
            {http}
        }}"
    );
    let file = folder.join("nginx.conf");
    fs::write(&file, configuration)?;
    command.args(["-e", "stderr", "-p"]).arg(folder).arg("-c").arg(file);
    Ok(())
}

/// The stock `fastcgi_params` that was installed with nginx.
pub fn fastcgi_params() -> anyhow::Result<PathBuf> {
    let program = crate::tools::NGINX.path()?;
    let mut files = program.ancestors().map(|prefix| prefix.join("etc/nginx/fastcgi_params"));
    files.find(|file| file.is_file()).ok_or_else(|| anyhow::anyhow!("nginx has no fastcgi_params"))
}
