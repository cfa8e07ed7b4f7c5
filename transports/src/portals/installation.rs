//! Finds an installed Portals, and compiles `shim.c` against its header, once.

use std::fs::{self, File, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, io};

use canele_base::{Settings, cache_folder};
use rustix::fs::OFlags;
use rustix::process::geteuid;

const SOURCE: &str = include_str!("shim.c");
const SYSTEM: [&str; 2] = ["/usr/local", "/usr"];

/// A library, and the header beside it. A machine that has the shim already needs no header.
pub(super) struct Installation {
    pub library: PathBuf,
    pub header: PathBuf,
}

impl Installation {
    pub fn find(settings: &Settings) -> io::Result<Self> {
        let found = match &settings.portals4_dir {
            Some(prefix) => Self::under(prefix).ok_or_else(|| {
                format!(
                    "PORTALS4_DIR={prefix} has no libportals.so in lib or lib64; set it to Portals' prefix"
                )
            }),
            None => SYSTEM.into_iter().find_map(Self::under).ok_or_else(|| {
                format!(
                    "there is no libportals.so in {}; install Portals4, or set PORTALS4_DIR",
                    SYSTEM.join(" or ")
                )
            }),
        };
        found.map_err(io::Error::other)
    }

    fn under(prefix: &str) -> Option<Self> {
        let prefix = Path::new(prefix);
        // The shortest name is that of the link for compilers, if it is installed.
        let library_in = |folder: &str| {
            let names = fs::read_dir(prefix.join(folder)).ok()?.flatten().map(|entry| entry.file_name());
            let name = names.filter(|name| name.as_encoded_bytes().starts_with(b"libportals.so")).min()?;
            prefix.join(folder).join(name).canonicalize().ok()
        };
        let library = ["lib64", &format!("lib/{}-linux-gnu", env::consts::ARCH), "lib"]
            .into_iter()
            .find_map(library_in)?;
        Some(Self { library, header: prefix.join("include/portals4.h") })
    }

    /// The path of the shim for this very library, which is compiled if need be.
    pub fn shim(&self, settings: &Settings) -> io::Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        let contents = fs::read(&self.library)
            .map_err(|cause| io::Error::other(format!("cannot read {}: {cause}", self.library.display())))?;
        (SOURCE, &self.library, contents).hash(&mut hasher);
        let shim = cache(settings)?.join(format!("portals4-{:016x}.so", hasher.finish()));
        if !shim.exists() {
            self.make(&shim).map_err(|cause| {
                io::Error::other(format!(
                    "{cause}. Portals needs a small library that is compiled against its header; run \
                     `NMAD_DRIVER=portals4 canele info` once where there are that header and `cc`, with a \
                     CANELE_PORTALS4_CACHE that you can write to and that every machine sees"
                ))
            })?;
        }
        // Its name can be foreseen, and it is about to be loaded.
        let found = fs::symlink_metadata(&shim)?;
        if ![0, geteuid().as_raw()].contains(&found.uid()) || found.mode() & 0o022 != 0 {
            return Err(io::Error::other(format!(
                "another user may have written {}; remove it, or set CANELE_PORTALS4_CACHE to a folder of your own",
                shim.display()
            )));
        }
        Ok(shim)
    }

    fn make(&self, shim: &Path) -> Result<(), String> {
        if !self.header.exists() {
            return Err(format!("{} is missing", self.header.display()));
        }
        let unwritable = |cause| format!("cannot write {}: {cause}", shim.display());
        fs::create_dir_all(shim.parent().expect("it is in the cache")).map_err(unwritable)?;
        // Where locks work, one rank compiles for all. Elsewhere each does, and the first one's stays.
        let mut options = File::options();
        options.append(true).create(true).custom_flags(OFlags::NOFOLLOW.bits() as i32);
        let turn = options.open(shim.with_extension("lock")).map_err(unwritable)?;
        let _ = turn.lock();
        if shim.exists() {
            return Ok(());
        }
        let mark = fastrand::u64(..) ^ u64::from(process::id());
        let [source, draft] = ["c", "so"].map(|kind| shim.with_extension(format!("{mark:x}.{kind}")));
        let outcome =
            fs::write(&source, SOURCE).map_err(unwritable).and_then(|()| self.compile(&source, &draft));
        let publish = || {
            fs::set_permissions(&draft, Permissions::from_mode(0o755))?;
            File::open(&draft)?.sync_all()?;
            // Others may have mapped one that is there.
            fs::hard_link(&draft, shim)
                .or_else(|_| if shim.exists() { Ok(()) } else { fs::rename(&draft, shim) })
        };
        let outcome = outcome.and_then(|()| publish().map_err(unwritable));
        let _ = [source, draft].map(fs::remove_file);
        outcome
    }

    fn compile(&self, source: &Path, shim: &Path) -> Result<(), String> {
        let mut compiler = Command::new("cc");
        compiler.args(["-O2", "-shared", "-fPIC", "-Werror=implicit-function-declaration", "-o"]).arg(shim);
        compiler.arg("-I").args(self.header.parent()).arg("-include").arg(&self.header);
        compiler.arg("-xc").arg(source).arg("-xnone").arg(&self.library).env_remove("LD_PRELOAD");
        let output = compiler.output().map_err(|cause| format!("cannot run cc: {cause}"))?;
        if output.status.success() {
            return Ok(());
        }
        let complaints = String::from_utf8_lossy(&output.stderr);
        let first = complaints.lines().find(|line| line.contains("error")).unwrap_or(complaints.trim());
        Err(format!("cc fails with {}: {first}", self.header.display()))
    }
}

fn cache(settings: &Settings) -> io::Result<PathBuf> {
    if let Some(named) = &settings.portals4_cache {
        return std::path::absolute(named);
    }
    cache_folder().ok_or_else(|| {
        io::Error::other("there is no home directory to keep Portals' shim in; set CANELE_PORTALS4_CACHE")
    })
}
