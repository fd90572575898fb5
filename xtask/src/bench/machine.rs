//! The machine and the programs on it, mostly from Linux's `/proc`.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Context;
use lodesman_testkit::{Process, tools};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[derive(Clone, Copy)]
pub struct Core(u32);

impl Core {
    /// Two of the cores that this process may use. Run under `taskset` to choose them, and avoid
    /// two threads of one physical core.
    pub fn two() -> anyhow::Result<(Self, Self)> {
        let allowed = field("/proc/self/status", "Cpus_allowed_list")?;
        let cores = allowed.split([',', '-']).map(str::parse).collect::<Result<Vec<u32>, _>>()?;
        match cores[..] {
            [first, second, ..] => Ok((Self(first), Self(second))),
            _ => anyhow::bail!("the benchmark needs two cores"),
        }
    }

    /// A command whose every thread stays on this core.
    pub fn command(self, program: &Path) -> anyhow::Result<Command> {
        let mut command = tools::TASKSET.command()?;
        command.args(["--cpu-list", &self.0.to_string()]).arg(program);
        Ok(command)
    }
}

/// The CPU time of each thread of a process, in nanoseconds. `/proc/PID/stat` counts in
/// hundredths of a second, which is too coarse for short rounds.
pub struct CpuClock(HashMap<OsString, u64>);

impl CpuClock {
    pub fn read(process: &Process) -> anyhow::Result<Self> {
        let mut threads = HashMap::new();
        for thread in fs::read_dir(format!("/proc/{}/task", process.id()))? {
            let thread = thread?;
            // A thread may have ended since the listing.
            if let Ok(figures) = fs::read_to_string(thread.path().join("schedstat")) {
                let on_cpu = figures.split(' ').next().unwrap_or_default();
                threads.insert(thread.file_name(), on_cpu.parse()?);
            }
        }
        anyhow::ensure!(!threads.is_empty(), "this kernel keeps no schedstat");
        Ok(Self(threads))
    }

    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.0.values().sum())
    }

    pub fn since(&self, earlier: &Self) -> Duration {
        let spent = |(thread, now): (_, &u64)| {
            now.saturating_sub(earlier.0.get(thread).copied().unwrap_or_default())
        };
        Duration::from_nanos(self.0.iter().map(spent).sum())
    }
}

/// The CPU time, user and system, of the children that this process has waited for.
pub fn cpu_of_ended_children() -> anyhow::Result<Duration> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    // `cutime` and `cstime`, in hundredths of a second. The program's name may hold spaces.
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(13).take(2);
    Ok(Duration::from_millis(fields.map(str::parse::<u64>).sum::<Result<u64, _>>()? * 10))
}

/// In bytes.
pub fn resident_memory(process: &Process) -> anyhow::Result<u64> {
    let resident = field(&format!("/proc/{}/status", process.id()), "VmRSS")?;
    Ok(resident.trim_end_matches(" kB").parse::<u64>()? * 1024)
}

/// The inodes of the files that each epoll instance of a process waits for.
pub fn polled_files(process: &Process) -> anyhow::Result<BTreeSet<BTreeSet<String>>> {
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", process.id()))?;
    // A descriptor may have been closed since the listing.
    let texts = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let inode = |line: &str| {
        let mut words = line.strip_prefix("tfd:")?.split_whitespace();
        words.find_map(|word| word.strip_prefix("ino:")).map(str::to_owned)
    };
    Ok(texts.map(|text| text.lines().filter_map(inode).collect()).collect())
}

/// For this process and those that it starts.
pub fn raise_descriptor_limit() -> anyhow::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?)
}

/// The processor and the kernel, to print beside figures.
pub fn description() -> anyhow::Result<String> {
    let model = field("/proc/cpuinfo", "model name");
    let model = model.unwrap_or_else(|_| std::env::consts::ARCH.to_owned());
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let cores = std::thread::available_parallelism()?;
    Ok(format!("{model}, {cores} cores, Linux {}", kernel.trim()))
}

/// The version that an installed program prints when given `argument`.
pub fn version(program: &Path, argument: &str) -> anyhow::Result<String> {
    let output = Command::new(program).arg(argument).output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.');
    let version = numbers.find(|number| number.trim_matches('.').contains('.'));
    Ok(version.unwrap_or("(unknown version)").to_owned())
}

fn field(file: &str, name: &str) -> anyhow::Result<String> {
    let text =
        fs::read_to_string(file).with_context(|| format!("benchmarks need Linux's {file}"))?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let found = fields.find(|(key, _)| key.trim() == name);
    Ok(found.with_context(|| format!("{file} has no {name}"))?.1.trim().to_owned())
}
