! OpenCoarrays reads a pointer component's target without attaching it.
program pointer_component
  implicit none
  type box
    real(8), pointer :: v(:)
  end type
  type(box), allocatable :: one[:]
  real(8), allocatable, target :: x(:)

  allocate(one[*], x(100000))
  x = this_image()
  one%v => x
  sync all
  if (one[3 - this_image()]%v(70) /= 3 - this_image()) error stop 'wrong data'
  sync all
  print *, 'Test passed'
end program
