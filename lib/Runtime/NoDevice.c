// What stands until a GPU back end's runtime is linked over it.
#include "Runtime/Session.h"

#define REPLACEABLE __attribute__((weak))

REPLACEABLE int openDevice(tensorc_session *S, const tensorc_options *Options,
                           const tensorc_device_options *Given) {
  return Given ? fail(S, TENSORC_INVALID_ARGUMENT,
                      "device options were given, but this artifact runs on "
                      "the CPU")
               : TENSORC_OK;
}
REPLACEABLE void closeDevice(tensorc_session *S) {}
REPLACEABLE void forgetDeviceTensors(tensorc_session *S) {}
REPLACEABLE bool takesTensorsOn(const tensorc_session *S, int32_t DeviceType) {
  return false;
}
REPLACEABLE bool isOnDevice(const tensorc_session *S, int64_t Port) {
  return false;
}
REPLACEABLE int bindDeviceTensor(tensorc_session *S, int64_t Port,
                                 const tensorc_tensor *T) {
  return TENSORC_INVALID_ARGUMENT;
}
REPLACEABLE int beginDeviceCall(tensorc_session *S) { return TENSORC_OK; }
REPLACEABLE void endDeviceCall(tensorc_session *S) {}
