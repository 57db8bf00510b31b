// Objects with one section of data, in each format. Their headers are written
// here so that weights can go straight from their recipes to disk.
#include "Link/Lld.h"

#include "llvm/BinaryFormat/COFF.h"
#include "llvm/BinaryFormat/MachO.h"
#include "llvm/BinaryFormat/Wasm.h"
#include "llvm/Object/COFF.h"
#include "llvm/Object/ELFTypes.h"
#include "llvm/Support/LEB128.h"

namespace tensorc::link {

static constexpr int64_t PageSize = 4096;
static constexpr unsigned AlignmentBits = 6;
static_assert(MemoryAlignment == 1 << AlignmentBits);

static std::pair<uint16_t, uint32_t> elfMachineAndFlags(Architecture Arch) {
  using namespace llvm::ELF;
  if (Arch == Architecture::Arm)
    return {EM_ARM, EF_ARM_EABI_VER5};
  if (Arch == Architecture::RiscV)
    return {EM_RISCV, EF_RISCV_RVC | EF_RISCV_FLOAT_ABI_DOUBLE};
  return {Arch == Architecture::X86 ? EM_X86_64 : EM_AARCH64, 0};
}

/// Says that an object is fit for CET, or for BTI, PAC and GCS, as data always
/// is. A linker protects a file only if every object in it says so.
static std::string propertyNote(Architecture Arch) {
  using namespace llvm::ELF;
  if (Arch != Architecture::X86 && Arch != Architecture::Arm64)
    return "";
  struct {
    uint32_t OwnerBytes = 4;
    uint32_t PropertyBytes = 16;
    uint32_t Type = NT_GNU_PROPERTY_TYPE_0;
    std::array<char, 4> Owner{"GNU"};
    uint32_t Property = GNU_PROPERTY_X86_FEATURE_1_AND;
    uint32_t ValueBytes = 4;
    uint32_t Value =
        GNU_PROPERTY_X86_FEATURE_1_IBT | GNU_PROPERTY_X86_FEATURE_1_SHSTK;
    uint32_t Padding = 0;
  } Note;
  if (Arch == Architecture::Arm64) {
    Note.Property = GNU_PROPERTY_AARCH64_FEATURE_1_AND;
    Note.Value = GNU_PROPERTY_AARCH64_FEATURE_1_BTI |
                 GNU_PROPERTY_AARCH64_FEATURE_1_PAC |
                 GNU_PROPERTY_AARCH64_FEATURE_1_GCS;
  }
  return bytesOfRecord(Note).str();
}

/// All of an ELF object but the \p Size bytes that follow, at whose start lie
/// \p Symbols: a stub library's exports if \p IsCode, else hidden data.
template <typename Elf>
static std::string elfPrefix(const Platform &On, bool IsCode,
                             ArrayRef<StringRef> Symbols, int64_t Size) {
  using namespace llvm::ELF;
  enum : uint8_t {
    Null,
    Data,
    SymbolTable,
    Names,
    StackNote,
    PropertyNote,
    SectionCount
  };
  std::string Strings(1, '\0');
  auto Intern = [&](StringRef Text) {
    Strings += Text.str() + '\0';
    return Strings.size() - Text.size() - 1;
  };
  std::string Table(sizeof(typename Elf::Sym), '\0');
  for (StringRef Name : Symbols) {
    typename Elf::Sym Symbol{};
    Symbol.st_name = Intern(Name);
    Symbol.st_shndx = Data;
    Symbol.st_size = Size;
    Symbol.setVisibility(IsCode ? STV_DEFAULT : STV_HIDDEN);
    Symbol.setBindingAndType(
        STB_GLOBAL, IsCode && Name != StackGuard ? STT_FUNC : STT_OBJECT);
    Table += bytesOfRecord(Symbol);
  }

  typename Elf::Ehdr Header{};
  std::array<typename Elf::Shdr, SectionCount> Sections{};
  for (auto [Section, Name] : llvm::zip(
           llvm::drop_begin(Sections),
           std::array<StringRef, 5>{IsCode           ? ".text"
                                    : On.hasSystem() ? WeightsSection
                                                     : ".rodata.tensorc",
                                    ".symtab", ".strtab", ".note.GNU-stack",
                                    ".note.gnu.property"}))
    Section.sh_name = Intern(Name);
  uint64_t End = sizeof Header + sizeof Sections;
  auto Place = [&](unsigned Number, unsigned Type, uint64_t Bytes,
                   uint64_t Alignment) {
    Sections[Number].sh_type = Type;
    Sections[Number].sh_offset = End =
        llvm::alignTo(End, std::min<uint64_t>(Alignment, MemoryAlignment));
    Sections[Number].sh_size = Bytes;
    Sections[Number].sh_addralign = Alignment;
    End += Bytes;
  };
  std::string Properties = propertyNote(On.Arch);
  if (!Properties.empty()) {
    Place(PropertyNote, SHT_NOTE, Properties.size(), 8);
    Sections[PropertyNote].sh_flags = SHF_ALLOC;
  } else {
    Sections[PropertyNote] = {};
  }
  Place(SymbolTable, SHT_SYMTAB, Table.size(), 4);
  Place(Names, SHT_STRTAB, Strings.size(), 1);
  Place(StackNote, SHT_PROGBITS, 0, 1);
  Place(Data, SHT_PROGBITS, Size,
        Size >= PageSize && On.hasSystem() ? PageSize
                                           : int64_t{MemoryAlignment});
  Sections[SymbolTable].sh_link = Names;
  Sections[SymbolTable].sh_info = 1;
  Sections[SymbolTable].sh_entsize = sizeof(typename Elf::Sym);
  Sections[Data].sh_flags = SHF_ALLOC | (IsCode ? SHF_EXECINSTR : 0U);

  llvm::copy(StringRef(ElfMagic), Header.e_ident);
  Header.e_ident[EI_CLASS] = Elf::Is64Bits ? ELFCLASS64 : ELFCLASS32;
  Header.e_ident[EI_DATA] = ELFDATA2LSB;
  Header.e_version = Header.e_ident[EI_VERSION] = EV_CURRENT;
  Header.e_type = ET_REL;
  std::tie(Header.e_machine, Header.e_flags) = elfMachineAndFlags(On.Arch);
  Header.e_shoff = sizeof Header;
  Header.e_ehsize = sizeof Header;
  Header.e_shentsize = sizeof Sections[0];
  Header.e_shnum = SectionCount;
  Header.e_shstrndx = Names;
  std::string Prefix = (bytesOfRecord(Header) + bytesOfRecord(Sections) +
                        Properties + Table + Strings)
                           .str();
  Prefix.resize(Sections[Data].sh_offset);
  return Prefix;
}

static std::string elfPrefix(const Platform &On, bool IsCode,
                             ArrayRef<StringRef> Symbols, int64_t Size) {
  return On.is64Bit()
             ? elfPrefix<llvm::object::ELF64LE>(On, IsCode, Symbols, Size)
             : elfPrefix<llvm::object::ELF32LE>(On, IsCode, Symbols, Size);
}

void writeEmptyFunctions(const Platform &On, ArrayRef<StringRef> Functions,
                         raw_ostream &OS) {
  constexpr int64_t Size = 8;
  OS << elfPrefix(On, /*IsCode=*/true, Functions, Size);
  OS.write_zeros(Size);
}

/// What goes before the data, and after it.
using Wrapping = std::pair<std::string, std::string>;

static Wrapping coffWrapping(StringRef Name, int64_t Size) {
  using namespace llvm::COFF;
  llvm::object::coff_file_header Header{};
  llvm::object::coff_section Section{".rdata"};
  llvm::object::coff_symbol16 Symbol{};
  Header.Machine = IMAGE_FILE_MACHINE_AMD64;
  Header.NumberOfSections = 1;
  Header.NumberOfSymbols = 1;
  Header.PointerToSymbolTable = sizeof Header + sizeof Section + Size;
  Section.SizeOfRawData = Size;
  Section.PointerToRawData = sizeof Header + sizeof Section;
  Section.Characteristics = IMAGE_SCN_CNT_INITIALIZED_DATA |
                            IMAGE_SCN_MEM_READ | IMAGE_SCN_ALIGN_64BYTES;
  Symbol.Name.Offset.Offset = sizeof(uint32_t);
  Symbol.SectionNumber = 1;
  Symbol.StorageClass = IMAGE_SYM_CLASS_EXTERNAL;
  uint32_t StringBytes = sizeof StringBytes + Name.size() + 1;
  return {(bytesOfRecord(Header) + bytesOfRecord(Section)).str(),
          (bytesOfRecord(Symbol) + bytesOfRecord(StringBytes) + Name).str() +
              '\0'};
}

static Wrapping machWrapping(StringRef Name, int64_t Size) {
  using namespace llvm::MachO;
  constexpr uint32_t Version11 = 11 << 16;
  constexpr uint32_t DataAt = 256;
  auto Bytes = static_cast<uint64_t>(Size);
  std::string Strings = '\0' + ("_" + Name).str();
  Strings.resize(llvm::alignTo(Strings.size() + 1, 8));
  auto TableAt = static_cast<uint32_t>(llvm::alignTo(DataAt + Size, 8));
  segment_command_64 Segment{LC_SEGMENT_64,
                             sizeof Segment + sizeof(section_64),
                             "",
                             0,
                             Bytes,
                             DataAt,
                             Bytes,
                             7,
                             7,
                             1,
                             0};
  section_64 Section{"__const", "__TEXT", 0, Bytes, DataAt, AlignmentBits};
  build_version_command Version{LC_BUILD_VERSION, sizeof Version,
                                PLATFORM_MACOS, Version11};
  nlist_64 Symbol{1, N_SECT | uint8_t{N_EXT} | N_PEXT, 1};
  symtab_command Table{LC_SYMTAB,
                       sizeof Table,
                       TableAt,
                       1,
                       TableAt + uint32_t{sizeof Symbol},
                       static_cast<uint32_t>(Strings.size())};
  std::string Commands = (bytesOfRecord(Segment) + bytesOfRecord(Section) +
                          bytesOfRecord(Version) + bytesOfRecord(Table))
                             .str();
  mach_header_64 Header{MH_MAGIC_64,
                        CPU_TYPE_ARM64,
                        0,
                        MH_OBJECT,
                        3,
                        static_cast<uint32_t>(Commands.size()),
                        MH_SUBSECTIONS_VIA_SYMBOLS};
  std::string Before = bytesOfRecord(Header).str() + Commands;
  Before.resize(DataAt);
  return {Before, std::string(TableAt - DataAt - Size, '\0') +
                      bytesOfRecord(Symbol).str() + Strings};
}

static Wrapping wasmWrapping(StringRef Name, int64_t Size) {
  using namespace llvm::wasm;
  auto Numbers = [](std::initializer_list<uint64_t> Values) {
    std::string Encoded;
    llvm::raw_string_ostream OS(Encoded);
    for (uint64_t Value : Values)
      llvm::encodeULEB128(Value, OS);
    return Encoded;
  };
  auto Sized = [&](StringRef Text) {
    return Numbers({Text.size()}) + Text.str();
  };
  auto Part = [&](uint64_t Kind, StringRef Contents) {
    return Numbers({Kind}) + Sized(Contents);
  };
  auto Bytes = static_cast<uint64_t>(Size);
  std::string Memory = Numbers({1}) + Sized("env") + Sized("__linear_memory") +
                       Numbers({WASM_EXTERNAL_MEMORY, 0,
                                llvm::divideCeil(Bytes, WasmDefaultPageSize)});
  std::string Segment =
      Numbers({1, 0, WASM_OPCODE_I32_CONST, 0, WASM_OPCODE_END, Bytes});
  std::string Symbols =
      Numbers({1, WASM_SYMBOL_TYPE_DATA, WASM_SYMBOL_VISIBILITY_HIDDEN}) +
      Sized(Name) + Numbers({0, 0, Bytes});
  std::string Segments =
      Numbers({1}) + Sized(".rodata.tensorc") + Numbers({AlignmentBits, 0});
  return {(bytesOfRecord(WasmMagic) + bytesOfRecord(WasmVersion)).str() +
              Part(WASM_SEC_IMPORT, Memory) +
              Numbers({WASM_SEC_DATA, Segment.size() + Bytes}) + Segment,
          Part(WASM_SEC_CUSTOM, Sized("linking") +
                                    Numbers({WasmMetadataVersion}) +
                                    Part(WASM_SYMBOL_TABLE, Symbols) +
                                    Part(WASM_SEGMENT_INFO, Segments))};
}

void writeDataObject(const Platform &On, StringRef Symbol, int64_t Size,
                     const codegen::WeightStream &Contents, raw_ostream &OS) {
  Wrapping Around;
  if (On.isElf())
    Around.first = elfPrefix(On, /*IsCode=*/false, Symbol, Size);
  else if (On.Os == System::Windows)
    Around = coffWrapping(Symbol, Size);
  else
    Around = On.Os == System::Mac ? machWrapping(Symbol, Size)
                                  : wasmWrapping(Symbol, Size);
  OS << Around.first;
  Contents([&](StringRef Piece) { OS << Piece; });
  OS << Around.second;
}

std::string dataAssembly(const Platform &On, StringRef Symbol, int64_t Size,
                         StringRef DataFile) {
  std::string Section = WeightsSection.str() + ",\"a\",%progbits";
  if (On.Os == System::Windows)
    Section = ".rdata,\"dr\"";
  else if (!On.isElf())
    Section =
        On.Os == System::Mac ? "__TEXT,__const" : ".rodata.tensorc,\"\",@";
  return text("\t.section\t{0}\n\t.p2align\t{1}\n\t.globl\t{2}\n{2}:\n\t."
              "incbin\t{3}\n{4}",
              Section, AlignmentBits,
              (On.Os == System::Mac ? "_" : "") + Symbol.str(), quote(DataFile),
              On.Os == System::Wasm ? text("\t.size\t{0}, {1}\n", Symbol, Size)
                                    : "");
}

} // namespace tensorc::link
