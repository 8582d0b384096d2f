! Regions and named allocations for Wakeline. Compile this file with your program; wakeline.h
! explains each call. Nothing else is linked, but glibc before 2.34 needs -ldl.
!
! When the program is not being recorded, each call does nothing. Trailing blanks are dropped.
module wakeline
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: wakeline_recording, wakeline_push, wakeline_pop, wakeline_kernel_begin, &
            wakeline_kernel_end, wakeline_mark, wakeline_declare, wakeline_alloc, wakeline_free

  ! The place of each function in the recorder's table, which starts with its own size.
  integer, parameter :: push_slot = 2, pop_slot = 3, kernel_begin_slot = 4, kernel_end_slot = 5, &
                        mark_slot = 6, declare_slot = 7, alloc_slot = 8, free_slot = 9, array_slot = 10

  type(c_ptr), save, volatile :: table = c_null_ptr
  logical, save, volatile :: searched = .false.

  interface
    function dlsym(library, symbol) bind(c, name="dlsym")
      import :: c_ptr, c_char
      type(c_ptr), value :: library
      character(kind=c_char), intent(in) :: symbol(*)
      type(c_ptr) :: dlsym
    end function
  end interface

  abstract interface
    subroutine takes_nothing() bind(c)
    end subroutine

    subroutine takes_name(name) bind(c)
      import :: c_char
      character(kind=c_char), intent(in) :: name(*)
    end subroutine

    subroutine takes_pair(key, text) bind(c)
      import :: c_char
      character(kind=c_char), intent(in) :: key(*), text(*)
    end subroutine

    subroutine takes_allocation(space, label, address, bytes) bind(c)
      import :: c_char, c_ptr, c_size_t
      character(kind=c_char), intent(in) :: space(*), label(*)
      type(c_ptr), value :: address
      integer(c_size_t), value :: bytes
    end subroutine

    subroutine takes_array(space, label, address, element, rank, extents, order) bind(c)
      import :: c_char, c_ptr, c_int, c_size_t
      character(kind=c_char), intent(in) :: space(*), label(*)
      type(c_ptr), value :: address
      integer(c_int), value :: element, rank, order
      integer(c_size_t), intent(in) :: extents(*)
    end subroutine

    subroutine takes_address(address) bind(c)
      import :: c_ptr
      type(c_ptr), value :: address
    end subroutine
  end interface

contains

  logical function wakeline_recording()
    if (.not. searched) then
      table = dlsym(c_null_ptr, "wakeline_api"//c_null_char)
      searched = .true.
    end if
    wakeline_recording = c_associated(table)
  end function

  subroutine wakeline_push(name)
    character(*), intent(in) :: name
    call pass_name(push_slot, name)
  end subroutine

  subroutine wakeline_pop()
    call pass_nothing(pop_slot)
  end subroutine

  subroutine wakeline_kernel_begin(name)
    character(*), intent(in) :: name
    call pass_name(kernel_begin_slot, name)
  end subroutine

  subroutine wakeline_kernel_end()
    call pass_nothing(kernel_end_slot)
  end subroutine

  subroutine wakeline_mark(name)
    character(*), intent(in) :: name
    call pass_name(mark_slot, name)
  end subroutine

  subroutine wakeline_declare(key, text)
    character(*), intent(in) :: key, text
    procedure(takes_pair), pointer :: recorder
    if (.not. has(declare_slot)) return
    call c_f_procpointer(function_at(declare_slot), recorder)
    call recorder(trim(key)//c_null_char, trim(text)//c_null_char)
  end subroutine

  ! Names a whole, contiguous array of any type and rank. Its size and shape come from the array,
  ! and so does its type if that is an integer, real or complex one.
  subroutine wakeline_alloc(label, array, space)
    character(*), intent(in) :: label
    class(*), target, intent(in) :: array(..)
    character(*), intent(in), optional :: space
    procedure(takes_allocation), pointer :: untyped
    procedure(takes_array), pointer :: typed
    character(:), allocatable :: place
    integer(c_int), parameter :: fortran_order = 1
    integer(c_size_t) :: extents(16)
    if (.not. has(alloc_slot)) return
    place = "Host"//c_null_char
    if (present(space)) place = trim(space)//c_null_char
    if (has(array_slot) .and. element_of(array) /= 0) then
      extents(:rank(array)) = shape(array, kind=c_size_t)
      call c_f_procpointer(function_at(array_slot), typed)
      call typed(place, trim(label)//c_null_char, address_of(array), element_of(array), &
                 rank(array), extents, fortran_order)
    else
      call c_f_procpointer(function_at(alloc_slot), untyped)
      call untyped(place, trim(label)//c_null_char, address_of(array), &
                   size(array, kind=c_size_t)*(storage_size(array)/8))
    end if
  end subroutine

  ! The number of the array's type in wakeline.h's enum wakeline_type, or 0.
  integer(c_int) function element_of(array)
    class(*), intent(in) :: array(..)
    element_of = 0
    call try(0_c_int8_t, 2)
    call try(0_c_int16_t, 4)
    call try(0_c_int32_t, 6)
    call try(0_c_int64_t, 8)
    call try(0.0_c_float, 12)
    call try(0.0_c_double, 13)
    call try((0.0_c_float, 0.0_c_float), 14)
    call try((0.0_c_double, 0.0_c_double), 15)
  contains
    subroutine try(sample, number)
      class(*), intent(in) :: sample
      integer, intent(in) :: number
      if (same_type_as(array, sample)) element_of = number
    end subroutine
  end function

  subroutine wakeline_free(array)
    type(*), target, intent(in) :: array(..)
    procedure(takes_address), pointer :: recorder
    if (.not. has(free_slot)) return
    call c_f_procpointer(function_at(free_slot), recorder)
    call recorder(address_of(array))
  end subroutine

  function address_of(array)
    type(*), target, intent(in) :: array(..)
    type(c_ptr) :: address_of
    address_of = c_loc(array)
  end function

  subroutine pass_name(slot, name)
    integer, intent(in) :: slot
    character(*), intent(in) :: name
    procedure(takes_name), pointer :: recorder
    if (.not. has(slot)) return
    call c_f_procpointer(function_at(slot), recorder)
    call recorder(trim(name)//c_null_char)
  end subroutine

  subroutine pass_nothing(slot)
    integer, intent(in) :: slot
    procedure(takes_nothing), pointer :: recorder
    if (.not. has(slot)) return
    call c_f_procpointer(function_at(slot), recorder)
    call recorder()
  end subroutine

  logical function has(slot)
    integer, intent(in) :: slot
    integer(c_size_t), pointer :: bytes
    has = wakeline_recording()
    if (.not. has) return
    call c_f_pointer(table, bytes)
    has = bytes >= slot*c_sizeof(bytes)
  end function

  function function_at(slot)
    integer, intent(in) :: slot
    type(c_funptr) :: function_at
    type(c_funptr), pointer :: slots(:)
    call c_f_pointer(table, slots, [slot])
    function_at = slots(slot)
  end function

end module
