// The C library as far as artifacts use it. Each function is bound to the
// oldest glibc version that has its present behaviour, in the file that held it
// then, so that one artifact loads on old and new systems.
#include "Link/Lld.h"

namespace tensorc::link {

namespace {
struct Exports {
  StringRef Library;
  StringRef Version;
  StringRef Functions;
};
} // namespace

static constexpr Exports Glibc[] = {
    {"libc.so.6", "GLIBC_2.2.5",
     "__libc_start_main _exit bcmp calloc close fcntl free getenv getpid lseek "
     "madvise malloc memcmp memcpy memmove memset mmap munmap open read "
     "sched_yield sigfillset strlen write"},
    {"libc.so.6", "GLIBC_2.3.4", "sched_getaffinity"},
    {"libc.so.6", "GLIBC_2.17", "clock_gettime"},
    {"libpthread.so.0", "GLIBC_2.2.5",
     "pthread_create pthread_join pthread_mutex_lock pthread_mutex_unlock "
     "pthread_sigmask"},
    {"libpthread.so.0", "GLIBC_2.3.2",
     "pthread_cond_broadcast pthread_cond_wait"},
    {"libdl.so.2", "GLIBC_2.2.5", "dlerror dlopen dlsym"},
    {"libm.so.6", "GLIBC_2.2.5",
     "acos acosf acosh acoshf asin asinf asinh asinhf atan atanf atanh atanhf "
     "ceil ceilf cos cosf cosh coshf erf exp floor floorf fmod fmodf log pow "
     "powf rint rintf sin sinf sinh sinhf tan tanf tanh"},
};

bool clashesWithLibc(StringRef ModuleName) {
  constexpr StringRef Prefixes =
      "aio argp argz clnt clntraw clnttcp clntudp clntunix cnd epoll gai memfd "
      "mtx "
      "posix_spawn_file_actions posix_spawnattr pthread sem svc svcfd svcraw "
      "svctcp svcudp svcunix thrd timer timerfd tss";
  return ModuleName.starts_with("pthread_") ||
         llvm::is_contained(llvm::split(Prefixes, ' '), ModuleName);
}

static Expected<std::string> writeStub(StringRef Library,
                                       ScratchFolder &Scratch) {
  SmallVector<StringRef> Functions;
  std::string Script;
  for (const Exports &Group : Glibc) {
    if (Group.Library != Library)
      continue;
    auto Names = llvm::to_vector(llvm::split(Group.Functions, ' '));
    Functions.append(Names);
    Script += Group.Version.str() + " { " + llvm::join(Names, "; ") + "; };\n";
  }
  TC_TRY(std::string Stub, Scratch.path(Library));
  TC_TRY(std::string Object, Scratch.path(Library + ".o"));
  TC_TRY(std::string Versions, Scratch.path(Library + ".map"));
  TC_CHECK(writeFile(Versions, Script));
  TC_CHECK(writeFile(Object, [&](raw_ostream &OS) {
    writeObject(
        ".text", /*IsCode=*/true, Functions, 1, [](auto Sink) { Sink("\xc3"); },
        OS);
  }));
  TC_CHECK(
      runLld({"--shared", "--soname=" + Library.str(),
              "--version-script=" + Versions, "--output=" + Stub, Object}));
  return Stub;
}

Expected<std::vector<std::string>> writeLibcStubs(ScratchFolder &Scratch) {
  std::vector<std::string> Stubs;
  StringRef Last;
  for (const Exports &Group : Glibc) {
    if (std::exchange(Last, Group.Library) == Group.Library)
      continue;
    TC_TRY(Stubs.emplace_back(), writeStub(Group.Library, Scratch));
  }
  return Stubs;
}

} // namespace tensorc::link
