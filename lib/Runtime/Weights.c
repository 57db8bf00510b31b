// Finds the weights: in the artifact, in a file, or in the caller's memory.
#include "Runtime/Session.h"

static size_t fileBytes(void) {
  return WeightsHeaderBytes + (size_t)TheModel.WeightsBytes;
}

static int adopt(tensorc_session *S, const char *File, size_t Size,
                 const char *Name) {
  enum { MagicBytes = 8 };
  if (Size < WeightsHeaderBytes ||
      memcmp(File, TheModel.WeightsHeader, MagicBytes) != 0)
    return fail(S, TENSORC_BAD_WEIGHTS, "%s is not a tensorc weights file",
                Name);
  if (memcmp(File, TheModel.WeightsHeader, WeightsHeaderBytes) != 0)
    return fail(S, TENSORC_BAD_WEIGHTS, "%s holds the weights of another build",
                Name);
  if (Size < fileBytes())
    return fail(S, TENSORC_BAD_WEIGHTS, "%s has %d bytes, but should have %d",
                Name, (int64_t)Size, (int64_t)fileBytes());
  S->Weights = File + WeightsHeaderBytes;
  return TENSORC_OK;
}

/// The file stays open, so that a session which shares it can map it too.
static int mapFile(tensorc_session *S, int File, const char *Name) {
  S->WeightsFile = File;
  if (File < 0)
    return fail(S, TENSORC_BAD_WEIGHTS, "cannot open %s", Name);
  long Size = lseek(File, 0, SeekEnd);
  char *Mapping = mmap(NULL, fileBytes(), ProtectRead, MapPrivate, File, 0);
  if (isMapFailure(Mapping))
    return fail(S, TENSORC_BAD_WEIGHTS, "cannot map %s", Name);
  S->WeightsMapping = Mapping;
  return adopt(S, Mapping, Size < 0 ? 0 : (size_t)Size, Name);
}

int openWeights(tensorc_session *S, const tensorc_options *Options) {
  const tensorc_session *Share = Options->share;
  if (Share && (Share->Model != &TheModel || Share->CreateStatus != TENSORC_OK))
    return fail(S, TENSORC_INVALID_ARGUMENT,
                "'share' must be a working session of the same model");
  if (!TheModel.WeightsHeader) {
    S->Weights = TheModel.Weights;
    if (Options->weights_path || Options->weights_data)
      return fail(S, TENSORC_BAD_WEIGHTS,
                  "weights were given, but this artifact has its own");
    return TENSORC_OK;
  }
  if (Options->weights_path && Options->weights_data)
    return fail(S, TENSORC_INVALID_ARGUMENT,
                "give weights_path or weights_data, not both");
  if (Options->weights_path)
    return mapFile(S, open(Options->weights_path, OpenCloseOnExec),
                   Options->weights_path);
  if ((uintptr_t)Options->weights_data % sizeof(int64_t) != 0)
    return fail(S, TENSORC_INVALID_ARGUMENT,
                "weights_data must be aligned to 8 bytes");
  if (Options->weights_data)
    return adopt(S, Options->weights_data, Options->weights_size,
                 "weights_data");
  if (!Share)
    return fail(S, TENSORC_BAD_WEIGHTS,
                "this artifact's weights are in a separate file: give "
                "weights_path or weights_data");
  if (Share->WeightsMapping)
    return mapFile(S, fcntl(Share->WeightsFile, DuplicateCloseOnExec, 0),
                   "the shared session's weights");
  S->Weights = Share->Weights;
  return TENSORC_OK;
}

void closeWeights(tensorc_session *S) {
  if (!TheModel.WeightsHeader)
    return;
  if (S->WeightsMapping)
    munmap(S->WeightsMapping, fileBytes());
  if (S->WeightsFile >= 0)
    close(S->WeightsFile);
}
