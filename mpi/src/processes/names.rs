//! Published names. Each is a file that holds its port's name, so they need no server and work under any launcher.
//!
//! The publisher keeps its file locked, so the name of one that has died counts for nothing.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, thread};

use rustix::process::geteuid;

use crate::constants::MAX_PORT_NAME;
use crate::{Class, Error, InfoHandle, Mpi, Result};

/// A name that this process has published. Dropping it withdraws the name.
pub(super) struct Publication {
    path: PathBuf,
    file: File,
}

impl Publication {
    /// Whether nobody has withdrawn it.
    fn stands(&self) -> bool {
        matches!((fs::metadata(&self.path), self.file.metadata()), (Ok(there), Ok(own)) if there.ino() == own.ino())
    }
}

impl Drop for Publication {
    fn drop(&mut self) {
        if self.stands() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Where one name is kept.
struct Place {
    /// It is in the first of these that can be written to.
    directories: Vec<PathBuf>,
    file: String,
    /// Whether the user has named the directory, for all jobs to share.
    is_shared: bool,
}

impl Place {
    fn of(mpi: &Mpi, service_name: &[u8], info: InfoHandle) -> Result<Self> {
        mpi.info(info)?;
        let shared = mpi.runtime.lock().settings().name_directory.clone();
        let (is_shared, mut hasher) = (shared.is_some(), DefaultHasher::new());
        (service_name, (!is_shared).then(|| mpi.family()).transpose()?).hash(&mut hasher);
        let directories = shared.map(|directory| vec![directory.into()]).unwrap_or_else(|| {
            let temporary = env::temp_dir().join(format!("canele-names-{}", geteuid().as_raw()));
            canele_base::cache_folder()
                .map(|cache| cache.join("names"))
                .into_iter()
                .chain([temporary])
                .collect()
        });
        Ok(Self { directories, file: format!("name-{:016x}", hasher.finish()), is_shared })
    }

    /// The file of the name and the port in it, if it is published.
    fn find(&self) -> Option<(PathBuf, Vec<u8>)> {
        self.directories.iter().find_map(|directory| {
            // To open the directory makes NFS see what other machines have put there.
            File::open(directory).ok()?;
            let (path, mut port) = (directory.join(&self.file), Vec::new());
            open_if_alive(&path)?.read_to_end(&mut port).ok()?;
            Some((path, port))
        })
    }

    fn publish_in(&self, directory: &Path, port: &[u8]) -> io::Result<Publication> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let path = directory.join(&self.file);
        if self.is_shared {
            remove_if_dead(&path);
        } else {
            let names = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
            names.filter(|name| name.extension().is_none()).for_each(|name| remove_if_dead(&name));
        }
        let mut hasher = DefaultHasher::new();
        (port, std::process::id(), thread::current().id()).hash(&mut hasher);
        let draft = path.with_extension(format!("{:x}", hasher.finish()));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        // Where files cannot be locked, every name counts as alive.
        let _ = file.try_lock();
        // A link appears whole, and only if the name is free.
        let linked =
            file.write_all(port).and_then(|()| file.sync_data()).and_then(|()| fs::hard_link(&draft, &path));
        let _ = fs::remove_file(draft);
        linked.map(|()| Publication { path, file })
    }

    fn absent(&self, class: Class, service_name: &[u8]) -> Error {
        let cure = if self.is_shared {
            ""
        } else {
            "; jobs that are started apart must share CANELE_NAME_DIRECTORY"
        };
        let name = service_name.escape_ascii();
        Error::new(class, format!("service_name is \"{name}\", which is not published{cure}"))
    }
}

/// The file at `path`, if it is this user's and its publisher is running.
fn open_if_alive(path: &Path) -> Option<File> {
    let file = File::open(path).ok()?;
    (file.metadata().ok()?.uid() == geteuid().as_raw() && file.try_lock_shared().is_err()).then_some(file)
}

fn remove_if_dead(path: &Path) {
    if File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok()) {
        let _ = fs::remove_file(path);
    }
}

/// `MPI_Publish_name`
pub fn publish_name(mpi: &Mpi, service_name: &[u8], info: InfoHandle, port_name: &[u8]) -> Result<()> {
    let (place, name) = (Place::of(mpi, service_name, info)?, service_name.escape_ascii());
    if port_name.len() >= MAX_PORT_NAME as usize {
        let allowed = format_args!("under {MAX_PORT_NAME}");
        return Err(Error::argument(Class::Port, "the length of port_name", port_name.len() as i64, allowed));
    }
    let mut refusal = String::new();
    for directory in &place.directories {
        match place.publish_in(directory, port_name) {
            Ok(publication) => {
                mpi.processes.published.lock().push(publication);
                return Ok(());
            }
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists && place.find().is_some() => {
                let message =
                    format!("service_name is \"{name}\", which is published already; unpublish it first");
                return Err(Error::new(Class::Service, message));
            }
            Err(cause) => refusal = format!("cannot keep a name in {}: {cause}", directory.display()),
        }
    }
    Err(Error::new(
        Class::Service,
        format!("{refusal}; set CANELE_NAME_DIRECTORY to one that you can write to"),
    ))
}

/// `MPI_Unpublish_name`
pub fn unpublish_name(mpi: &Mpi, service_name: &[u8], info: InfoHandle, port_name: &[u8]) -> Result<()> {
    let (place, name) = (Place::of(mpi, service_name, info)?, service_name.escape_ascii());
    let (path, port) = place.find().ok_or_else(|| place.absent(Class::Service, service_name))?;
    if port != port_name {
        return Err(Error::new(
            Class::Service,
            format!("\"{name}\" is published for another port than port_name"),
        ));
    }
    let refusal = |cause| Error::new(Class::Service, format!("cannot remove {}: {cause}", path.display()));
    fs::remove_file(&path).map_err(refusal)?;
    mpi.processes.published.lock().retain(Publication::stands);
    Ok(())
}

/// `MPI_Lookup_name`
pub fn lookup_name(mpi: &Mpi, service_name: &[u8], info: InfoHandle) -> Result<Vec<u8>> {
    let place = Place::of(mpi, service_name, info)?;
    place.find().map(|(_, port)| port).ok_or_else(|| place.absent(Class::Name, service_name))
}
