//! A network that several jails share. It has a loopback of its own, on which the egress proxy is
//! the only way out.

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use command_fds::CommandFdExt;
use headstall_net::egress::{self, EgressProxy};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketType, recvmsg, sendmsg,
};
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::net::TcpSocket;
use tokio::net::unix::pipe;
use tokio::process::Command;

const BACKLOG: u32 = 128;

/// The network lasts while this value or any process in it does. No helper process holds it open.
pub struct Network {
    namespaces: Namespaces,
    proxy: EgressProxy,
}

/// The namespaces' handles, in the order in which they are entered.
#[derive(Clone)]
struct Namespaces(Arc<[OwnedFd]>);

/// What bubblewrap writes to its `--info-fd`.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Info {
    child_pid: u32,
}

impl Network {
    /// Has bubblewrap make the namespaces, since some systems let no other program do that.
    pub async fn create(bwrap: &Path) -> io::Result<Arc<Self>> {
        let (info, info_writer) = io::pipe()?;
        // With `--dev`, the child would be in a further user namespace, which does not own the network.
        let mut maker = Command::new(bwrap)
            .args(["--unshare-user-try", "--unshare-net", "--die-with-parent", "--cap-drop", "ALL"])
            .args(["--ro-bind", "/", "/", "--info-fd", &info_writer.as_raw_fd().to_string()])
            .args(["/bin/sh", "-c", "echo; read -r _"])
            .preserved_fds(vec![info_writer.into()])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        // The shell prints a line once the loopback is up.
        maker.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.read_u8().await?;
        let mut json = Vec::new();
        pipe::Receiver::from_owned_fd(info.into())?.read_to_end(&mut json).await?;
        let Info { child_pid } = serde_json::from_slice(&json)?;

        let open = |kind: &str| -> io::Result<Option<OwnedFd>> {
            let namespace = File::open(format!("/proc/{child_pid}/ns/{kind}"))?;
            let hosts = fs::metadata(format!("/proc/self/ns/{kind}"))?;
            Ok((namespace.metadata()?.ino() != hosts.ino()).then(|| namespace.into()))
        };
        let net = open("net")?.ok_or_else(|| io::Error::other("it is the host's own network"))?;
        let namespaces = Namespaces(open("user")?.into_iter().chain([net]).collect());
        maker.wait().await?;

        // This fails with a setuid bubblewrap, whose networks its user may not enter.
        let socket = std::net::TcpStream::from(namespaces.socket().await?);
        socket.set_nonblocking(true)?;
        let socket = TcpSocket::from_std_stream(socket);
        socket.bind(SocketAddrV4::new(Ipv4Addr::LOCALHOST, egress::PORT).into())?;
        Ok(Arc::new(Self { namespaces, proxy: EgressProxy::serve(socket.listen(BACKLOG)?) }))
    }

    pub fn proxy(&self) -> &EgressProxy {
        &self.proxy
    }

    /// Makes `command` start in this network.
    pub(super) fn enter_with(&self, command: &mut Command) {
        self.namespaces.enter_with(command);
    }
}

impl Namespaces {
    fn enter_with(&self, command: &mut Command) {
        let Self(handles) = self.clone();
        #[expect(unsafe_code, reason = "only a process with one thread can enter a user namespace")]
        // SAFETY: the closure only makes system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || handles.iter().try_for_each(enter));
        }
    }

    /// A socket stays in the network that it was made in, so a child makes one and hands it over.
    async fn socket(&self) -> io::Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", ":"]).env_clear().stdin(Stdio::null());
        self.enter_with(&mut command);
        #[expect(unsafe_code, reason = "this spares a helper program, which an embedder may lack")]
        // SAFETY: the closure only makes system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || {
                let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
                send_handle(&theirs, &socket)
            });
        }
        command.status().await?;
        ours.set_nonblocking(true)?;
        receive_handle(&ours)
    }
}

#[cfg(target_os = "linux")]
fn enter(namespace: &OwnedFd) -> io::Result<()> {
    #[expect(
        unsafe_code,
        reason = "rustix has this call only with a feature that it is built without"
    )]
    // SAFETY: the handle is open, and the call touches no memory.
    let outcome = unsafe { libc::setns(namespace.as_raw_fd(), 0) };
    if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
fn enter(_: &OwnedFd) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Passes an open file to the other end of a Unix socket.
pub fn send_handle(socket: impl AsFd, handle: impl AsFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut message, handles) = (SendAncillaryBuffer::new(&mut space), [handle.as_fd()]);
    message.push(SendAncillaryMessage::ScmRights(&handles));
    Ok(sendmsg(socket, &[IoSlice::new(b".")], &mut message, SendFlags::empty()).map(drop)?)
}

/// The other end of [`send_handle`].
pub fn receive_handle(socket: impl AsFd) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut message = RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut message, flags)?;
    let handle = message.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut handles) => handles.next(),
        _ => None,
    });
    let handle = handle.ok_or(io::ErrorKind::UnexpectedEof)?;
    fcntl_setfd(&handle, FdFlags::CLOEXEC)?;
    Ok(handle)
}
