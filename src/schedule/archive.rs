//! Finding the GTFS tables in a zip, a zip within a zip, or a folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use super::Table;
use crate::model::limits::{self, mebibytes};
use crate::model::sniff::sniff;
use crate::model::text::lossy;
use crate::model::{Failure, FailureKind, Redactor, short_hash};

/// Why a schedule could not be loaded at all.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}, which is over feedwatch's limit")]
    TooLarge(String),
    /// Our disk, our setting, or something that we do not support.
    #[error("{0}")]
    Local(String),
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        let kind = match error {
            LoadError::Invalid(_) => FailureKind::NotASchedule,
            LoadError::TooLarge(_) => FailureKind::TooLarge,
            LoadError::Local(_) => FailureKind::Local,
        };
        kind.because(error.to_string())
    }
}

impl From<io::Error> for LoadError {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(_) => Self::Local(format!("cannot read the schedule: {error}")),
            None if error.kind() == io::ErrorKind::Unsupported => {
                Self::Local(format!("feedwatch cannot open this kind of zip: {error}"))
            }
            None => Self::Invalid(format!("the zip is damaged: {error}")),
        }
    }
}

impl From<ZipError> for LoadError {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            ZipError::InvalidArchive(_) => Self::Invalid(format!("the zip is damaged or cut short: {error}")),
            _ => Self::Local(format!("feedwatch cannot open this kind of zip: {error}")),
        }
    }
}

enum Container {
    Zip(ZipArchive<BufReader<File>>),
    Folder(PathBuf),
}

/// A file in a container.
struct Member {
    name: String,
    position: usize,
}

pub struct Archive {
    container: Container,
    members: BTreeMap<Table, Member>,
    /// The folder that the tables are in, when that is not the root.
    pub(super) subfolder: Option<String>,
    pub hash: String,
    /// The size of the tables once decompressed.
    pub bytes: u64,
}

impl Archive {
    pub fn open(path: &Path, inner: Option<&str>) -> Result<Self, LoadError> {
        let mut container =
            if path.is_dir() { Container::Folder(path.to_owned()) } else { open_zip(File::open(path)?)? };
        let mut files = container.files()?;
        let mut folder = inner.map(|inner| format!("{}/", inner.trim_end_matches('/')));
        if let Some(member) = inner_zip(&files, inner)? {
            container = container.unpack(member)?;
            files = container.files()?;
            folder = None;
        }
        let folder = folder.map_or_else(|| tables_folder(&files), Ok)?;
        let members: BTreeMap<_, _> = files
            .into_iter()
            .filter_map(|file| Some((Table::named(file.name.strip_prefix(&folder)?)?, file)))
            .collect();

        // Checksums of the tables, not of the zip, which some servers build anew for each request.
        let (mut listing, mut bytes) = (String::new(), 0u64);
        for (table, member) in &members {
            let (checksum, size) = container.checksum(member)?;
            listing += &format!("{table} {checksum:08x} {size}\n");
            bytes = bytes.saturating_add(size);
        }
        if bytes > limits::EXPANDED_BYTES {
            return Err(LoadError::TooLarge(format!("the schedule expands to {}", mebibytes(bytes))));
        }
        let subfolder = (!folder.is_empty() && inner.is_none()).then_some(folder);
        Ok(Self { container, members, subfolder, hash: short_hash(listing, 16), bytes })
    }

    pub(super) fn read(&mut self, table: Table) -> Result<Option<Box<dyn Read + '_>>, LoadError> {
        self.members.get(&table).map(|member| self.container.read(member)).transpose()
    }

    /// Whether any of the tables holds one of these secrets.
    pub fn holds(&mut self, secrets: &Redactor) -> Result<bool, LoadError> {
        for member in self.members.values() {
            if secrets.finds_in(self.container.read(member)?)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes the tables as a flat zip, which has the same hash.
    pub fn repack(&mut self, to: &mut File) -> Result<(), LoadError> {
        let mut zip = ZipWriter::new(to);
        for (table, member) in &self.members {
            match &mut self.container {
                Container::Zip(from) => {
                    zip.raw_copy_file_rename(from.by_index_raw(member.position)?, table.to_string())?;
                }
                folder => {
                    zip.start_file(table.to_string(), SimpleFileOptions::default().large_file(true))?;
                    io::copy(&mut folder.read(member)?, &mut zip)?;
                }
            }
        }
        zip.finish()?;
        Ok(())
    }
}

fn open_zip(mut file: File) -> Result<Container, LoadError> {
    let size = file.metadata()?.len();
    if size > limits::ZIP_BYTES {
        return Err(LoadError::TooLarge(format!("the zip is {}", mebibytes(size))));
    }
    let mut start = Vec::new();
    (&mut file).take(512).read_to_end(&mut start)?;
    ZipArchive::new(BufReader::new(file)).map(Container::Zip).map_err(|error| match sniff(&start) {
        _ if start.is_empty() => LoadError::Invalid("the schedule is empty (0 bytes)".to_owned()),
        Some(format) if !start.starts_with(b"PK") => {
            LoadError::Invalid(format!("the schedule is {format}, not a zip"))
        }
        _ => error.into(),
    })
}

impl Container {
    fn files(&self) -> Result<Vec<Member>, LoadError> {
        let names: Vec<String> = match self {
            Self::Zip(zip) => zip.file_names_raw().map(|name| lossy(name).replace('\\', "/")).collect(),
            Self::Folder(root) => walkdir::WalkDir::new(root)
                .max_depth(2)
                .into_iter()
                .flatten()
                .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.replace('\\', "/")))
                .collect(),
        };
        let is_mac_metadata =
            |name: &str| name.split('/').any(|part| part == "__MACOSX" || part.starts_with("._"));
        let members = names.into_iter().enumerate().map(|(position, name)| Member { name, position });
        Ok(members.filter(|member| !is_mac_metadata(&member.name)).collect())
    }

    fn read(&mut self, member: &Member) -> Result<Box<dyn Read + '_>, LoadError> {
        Ok(match self {
            Self::Zip(zip) => {
                let file = zip.by_index(member.position)?;
                // One byte more lets the reader reach the end and verify its checksum; a zip that
                // understates its sizes gets no further.
                let declared = file.size().saturating_add(1);
                Box::new(Exactly(file.take(declared)))
            }
            Self::Folder(root) => Box::new(File::open(root.join(&member.name))?),
        })
    }

    fn checksum(&mut self, member: &Member) -> Result<(u32, u64), LoadError> {
        match self {
            Self::Zip(zip) => {
                Ok(zip.by_index_raw(member.position).map(|file| (file.crc32(), file.size()))?)
            }
            Self::Folder(root) => {
                let path = root.join(&member.name);
                let mut reader = flate2::CrcReader::new(File::open(&path)?.take(limits::EXPANDED_BYTES));
                io::copy(&mut reader, &mut io::sink())?;
                Ok((reader.crc().sum(), fs::metadata(path)?.len()))
            }
        }
    }

    fn unpack(&mut self, member: &Member) -> Result<Container, LoadError> {
        let (_, size) = self.checksum(member)?;
        if size > limits::ZIP_BYTES {
            return Err(LoadError::TooLarge(format!("{} is {}", member.name, mebibytes(size))));
        }
        let mut file = tempfile::tempfile()?;
        io::copy(&mut self.read(member)?, &mut file)?;
        file.rewind()?;
        open_zip(file)
    }
}

/// Fails, rather than ends, when its allowance runs out.
struct Exactly<R>(io::Take<R>);

impl<R: Read> Read for Exactly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.limit() {
            0 => Err(io::Error::other("a file is longer than the zip says")),
            _ => self.0.read(buffer),
        }
    }
}

/// The folders that hold a trips.txt, each with its final slash.
fn candidate_folders(files: &[Member]) -> Vec<&str> {
    let split = |name: &'_ str| name.rfind('/').map_or(0, |slash| slash + 1);
    let parts = files.iter().map(|file| file.name.split_at(split(&file.name)));
    parts.filter(|(_, name)| Table::named(name) == Some(Table::Trips)).map(|(folder, _)| folder).collect()
}

fn inner_zip<'a>(files: &'a [Member], wanted: Option<&str>) -> Result<Option<&'a Member>, LoadError> {
    let zips: Vec<_> = files.iter().filter(|file| file.name.to_lowercase().ends_with(".zip")).collect();
    let folders = candidate_folders(files);
    let names =
        || zips.iter().map(|zip| zip.name.as_str()).chain(folders.iter().copied()).take(10).join(", ");
    match (wanted, zips.as_slice()) {
        (Some(wanted), _)
            if folders.iter().any(|it| it.trim_end_matches('/') == wanted.trim_end_matches('/')) =>
        {
            Ok(None)
        }
        (Some(wanted), _) => match zips.iter().find(|zip| zip.name == wanted) {
            Some(zip) => Ok(Some(zip)),
            None => Err(LoadError::Local(format!("the zip has no {wanted}; it holds: {}", names()))),
        },
        (None, [only]) if folders.is_empty() => Ok(Some(only)),
        (None, [_, _, ..]) if folders.is_empty() => Err(several(&names())),
        (None, _) => Ok(None),
    }
}

fn several(names: &str) -> LoadError {
    LoadError::Local(format!(
        "the zip holds several schedules ({names}); choose one by ending its address with #NAME"
    ))
}

fn tables_folder(files: &[Member]) -> Result<String, LoadError> {
    match candidate_folders(files).as_slice() {
        folders if folders.contains(&"") => Ok(String::new()),
        [only] => Ok((*only).to_owned()),
        [] => {
            let names =
                files.iter().map(|file| &file.name).filter(|name| !name.is_empty()).take(8).join(", ");
            Err(LoadError::Invalid(format!("the schedule has no trips.txt (it holds: {names})")))
        }
        folders => Err(several(&folders.iter().take(10).join(", "))),
    }
}
