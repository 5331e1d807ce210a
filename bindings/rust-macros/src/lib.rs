//! The macros of crate `rmpi`, which documents and re-exports them. What they write calls `rmpi` and `rmpi-test`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Data, DataEnum, DeriveInput, Error, Expr, Fields, ItemFn, Result, parse_macro_input, parse_quote};

/// Implements `Data` for a `Copy` struct whose fields are all `Data`, or for an enum without fields.
#[proc_macro_derive(Data)]
pub fn derive_data(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    data(parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn data(mut input: DeriveInput) -> Result<TokenStream> {
    let body = match &input.data {
        Data::Struct(structure) => fields(&structure.fields),
        Data::Enum(variants) => enumeration(&input, variants)?,
        Data::Union(_) => return Err(Error::new_spanned(&input.ident, "a union cannot be Data")),
    };
    input.generics.type_params_mut().for_each(|parameter| parameter.bounds.push(parse_quote!(::rmpi::Data)));
    let (name, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::rmpi::Data for #name #arguments #bounds {
            type Item = Self;
            #body
        }
    })
}

fn fields(fields: &Fields) -> TokenStream {
    let names: Vec<_> = fields.members().collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    quote! {
        const PACKED: usize = 0 #(+ <#types as ::rmpi::Data>::PACKED)*;
        const CHECKED: bool = false #(|| <#types as ::rmpi::Data>::CHECKED)*;

        fn describe(_offset: usize, _runs: &mut ::rmpi::Runs) {
            #(<#types as ::rmpi::Data>::describe(_offset + ::core::mem::offset_of!(Self, #names), _runs);)*
        }

        #[inline]
        unsafe fn repair(_value: *mut Self) -> bool {
            true #(& unsafe { <#types as ::rmpi::Data>::repair(&raw mut (*_value).#names) })*
        }
    }
}

fn enumeration(input: &DeriveInput, enumeration: &DataEnum) -> Result<TokenStream> {
    let refuse = |place: &dyn ToTokens, what| {
        Err(Error::new_spanned(place, format!("an enum {what} cannot be Data; send it with send_value")))
    };
    if let Some(variant) = enumeration.variants.iter().find(|variant| !matches!(variant.fields, Fields::Unit)) {
        return refuse(variant, "with fields");
    }
    if enumeration.variants.is_empty() {
        return refuse(&input.ident, "without variants");
    }
    // That would add padding, which must not be compared.
    let mut representations = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    if let Some(aligned) = representations.find(|repr| repr.to_token_stream().to_string().contains("align")) {
        return refuse(aligned, "with a raised alignment");
    }
    let variants = enumeration.variants.iter().map(|variant| &variant.ident);
    Ok(quote! {
        const PACKED: usize = ::core::mem::size_of::<Self>();
        const CHECKED: bool = true;

        #[inline]
        unsafe fn repair(value: *mut Self) -> bool {
            unsafe { ::rmpi::repair_enum(value, &[#(Self::#variants),*]) }
        }
    })
}

/// Runs a test on several ranks under plain `cargo test`.
#[proc_macro_attribute]
pub fn test(arguments: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let (mut ranks, mut timeout): (Option<Expr>, Expr) = (None, parse_quote!(300));
    let parser = syn::meta::parser(|argument| {
        match argument.path.get_ident() {
            Some(name) if name == "ranks" => ranks = Some(argument.value()?.parse()?),
            Some(name) if name == "timeout" => timeout = argument.value()?.parse()?,
            _ => return Err(argument.error("expected `ranks = N`, `ranks = [N, M]` or `timeout = SECONDS`")),
        }
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    let mut function = parse_macro_input!(item as ItemFn);
    let (name, attributes) = (function.sig.ident.clone(), std::mem::take(&mut function.attrs));
    let ranks = match ranks {
        Some(Expr::Array(list)) => quote!(#list),
        Some(one) => quote!([#one]),
        None => return Error::new_spanned(name, "say how many ranks: `ranks = N`").into_compile_error().into(),
    };
    let test = quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #function
            ::rmpi_test::run(::core::module_path!(), ::core::stringify!(#name), &#ranks, #timeout, #name);
        }
    };
    test.into()
}
