/* NOLINTBEGIN */
#ifndef TENSORC_CXX_VERSION
#define TENSORC_CXX_VERSION 1
namespace tensorc {

namespace detail {
template <class T> T &lvalue();
} // namespace detail

/* Elements that something else owns. */
template <class T> class span {
public:
  span() : first_(), size_() {}
  span(T *first, size_t count) : first_(first), size_(count) {}
  /* From a container or another span. */
  template <class Range,
            class = decltype(static_cast<T *>(detail::lvalue<Range>().data()))>
  span(Range &&all) : first_(all.data()), size_(all.size()) {}
  T *data() const { return first_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T *begin() const { return first_; }
  T *end() const { return first_ + size_; }
  T &operator[](size_t index) const { return first_[index]; }

private:
  T *first_;
  size_t size_;
};

namespace detail {

struct port {
  const char *name;
  uint8_t code;
  uint8_t bits;
  int32_t rank;
  const int64_t *shape; /* -1 where it is dynamic. */
};

/* Types that C++ lacks are passed as unsigned integers, as they are to run. */
template <class T> bool holds(const port &p) {
  bool is_real = T(0.5) > T(0) && T(0.5) < T(1), is_signed = T(-1) < T(0);
  bool wants_real = p.code == TENSORC_TYPE_FLOAT && p.bits >= 32;
  bool wants_signed = wants_real || (p.code == TENSORC_TYPE_INT && p.bits >= 8);
  return sizeof(T) == (p.bits + 7U) / 8 && is_real == wants_real &&
         is_signed == wants_signed;
}

inline bool equal(const char *a, const char *b) {
  while (*a && *a == *b)
    ++a, ++b;
  return *a == *b;
}

} // namespace detail

/* Owns a session, and knows its inputs and outputs by name. Nothing throws: a
   failure is kept until run() returns it, and error() says what it was. */
template <class Model> class owner {
public:
  explicit owner(const tensorc_options *options = nullptr) : s_() {
    s_.created = s_.status = Model::create(options, &s_.handle);
  }
  owner(owner &&other) noexcept : s_(other.s_) { other.s_.handle = nullptr; }
  owner &operator=(owner &&other) noexcept {
    state old = s_;
    s_ = other.s_;
    other.s_ = old;
    return *this;
  }
  ~owner() { Model::destroy(s_.handle); }

  /* For the C functions. */
  tensorc_session *get() const { return s_.handle; }
  /* Whether the session was created. */
  explicit operator bool() const {
    return s_.handle && s_.created == TENSORC_OK;
  }
  const char *error() const {
    return s_.problem[0] ? s_.problem : Model::error(s_.handle);
  }

  /* Sets an input for this call and those after it. The elements are not
     copied: they are in a span, an array, or anything with data() and size().
     The shape may be left out if at most one of its axes is dynamic. */
  template <class T>
  owner &input(const char *name, span<T> elements,
               span<const int64_t> shape = span<const int64_t>()) {
    return bind(name, elements.data(), elements.size(), shape);
  }
  template <class T, size_t N>
  owner &input(const char *name, const T (&elements)[N],
               span<const int64_t> shape = span<const int64_t>()) {
    return bind(name, elements, N, shape);
  }
  template <class Range>
  auto input(const char *name, Range &elements,
             span<const int64_t> shape = span<const int64_t>())
      -> decltype(void(elements.data()), *this) {
    return bind(name, elements.data(), elements.size(), shape);
  }
  /* Another library's span, which unlike a container may be a temporary. */
  template <class View, class = typename View::element_type>
  owner &input(const char *name, View &&elements,
               span<const int64_t> shape = span<const int64_t>()) {
    return bind(name, elements.data(), elements.size(), shape);
  }
  template <class Range, size_t Rank>
  owner &input(const char *name, Range &&elements,
               const int64_t (&shape)[Rank]) {
    return input(name, static_cast<Range &&>(elements),
                 span<const int64_t>(shape, Rank));
  }

  /* Returns TENSORC_OK, or the status of a failure here or in input(). */
  int run() {
    int earlier = s_.status;
    s_.status = s_.created;
    s_.has_outputs = false;
    if (earlier != TENSORC_OK)
      return earlier;
    s_.problem[0] = 0;
    for (size_t i = 0; i != Model::input_count; ++i) {
      if (!s_.tensors[i].dtype.lanes)
        return refuse(Model::ports()[i].name, "is not given");
      s_.tensors[i].shape = s_.shapes[i];
    }
    /* After calls through get(), the last outputs may have been freed. */
    for (size_t i = Model::input_count; i != port_count; ++i)
      s_.tensors[i] = tensorc_tensor();
    int status =
        Model::invoke(s_.handle, s_.tensors, Model::input_count,
                      s_.tensors + Model::input_count, Model::output_count);
    s_.has_outputs = status == TENSORC_OK;
    return status;
  }

  /* An output of the last call, which stays valid until the next has returned.
     It is empty after a failure, or if the name or the type is wrong. */
  template <class T> span<const T> output(const char *name) {
    const tensorc_tensor *found = result(name);
    if (!found)
      return span<const T>();
    if (!detail::holds<T>(Model::ports()[found - s_.tensors]))
      return refuse(name, "has another type"), span<const T>();
    return span<const T>(static_cast<const T *>(found->data),
                         length(found->shape, found->ndim, found->dtype.bits));
  }
  span<const int64_t> output_shape(const char *name) {
    const tensorc_tensor *found = result(name);
    return found ? span<const int64_t>(found->shape, size_t(found->ndim))
                 : span<const int64_t>();
  }

private:
  static size_t length(const int64_t *shape, int32_t rank, unsigned bits) {
    uint64_t count = 1;
    for (int32_t axis = 0; axis < rank; ++axis)
      count *= uint64_t(shape[axis]);
    return size_t(bits < 8 ? (count * bits + 7) / 8 : count);
  }

  int refuse(const char *name, const char *why) {
    const char *const parts[] = {"'", name, "' ", why};
    size_t used = 0;
    for (const char *part : parts)
      while (*part && used + 1 < sizeof s_.problem)
        s_.problem[used++] = *part++;
    s_.problem[used] = 0;
    return TENSORC_INVALID_ARGUMENT;
  }

  owner &refuse_input(const char *name, const char *why) {
    if (s_.status == TENSORC_OK)
      s_.status = refuse(name, why);
    return *this;
  }

  const tensorc_tensor *result(const char *name) {
    for (size_t i = Model::input_count; i != port_count; ++i)
      if (detail::equal(Model::ports()[i].name, name))
        return s_.has_outputs ? &s_.tensors[i] : nullptr;
    return refuse(name, "is not an output"), nullptr;
  }

  template <class T>
  owner &bind(const char *name, const T *first, size_t count,
              span<const int64_t> given) {
    size_t i = 0;
    while (i != Model::input_count &&
           !detail::equal(Model::ports()[i].name, name))
      ++i;
    if (i == Model::input_count)
      return refuse_input(name, "is not an input");
    const detail::port &p = Model::ports()[i];
    int64_t *shape = s_.shapes[i], *open = nullptr;
    s_.tensors[i] = tensorc_tensor();
    if (!detail::holds<T>(p))
      return refuse_input(name, "has another type");
    if (given.data() && given.size() != size_t(p.rank))
      return refuse_input(name, "has another number of axes");
    for (int32_t axis = 0; axis < p.rank; ++axis) {
      shape[axis] = given.data() ? given[size_t(axis)] : p.shape[axis];
      if (shape[axis] >= 0)
        continue;
      if (open || p.bits < 8)
        return refuse_input(name, "needs a shape");
      *(open = &shape[axis]) = 1;
    }
    size_t slice = length(shape, p.rank, p.bits);
    if (open && slice != 0)
      *open = int64_t(count / slice);
    if (length(shape, p.rank, p.bits) != count)
      return refuse_input(name, "does not have the elements of its shape");
    tensorc_tensor &t = s_.tensors[i];
    t.data = const_cast<T *>(first);
    t.ndim = p.rank;
    t.dtype = tensorc_dtype{p.code, p.bits, 1};
    return *this;
  }

  static const size_t port_count = Model::input_count + Model::output_count;
  struct state {
    tensorc_session *handle;
    int created;
    int status; /* What the next run() must return. */
    bool has_outputs;
    tensorc_tensor tensors[port_count];
    int64_t shapes[Model::input_count + 1][Model::most_axes + 1];
    char problem[160];
  } s_;
};

} // namespace tensorc
#endif /* TENSORC_CXX_VERSION */
/* NOLINTEND */
